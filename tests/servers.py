"""Stand-in servers on this computer's loopback address."""

import hashlib
import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "a" * 40


def retry_at_once(monkeypatch):
    monkeypatch.setattr("mgt_core.engine.client._FIRST_BACKOFF_SECONDS", 0.001)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(process, port):
    for _ in range(1800):
        assert process.poll() is None, "the process ended before it served anything"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError("the process served nothing")


@contextmanager
def serving(answer):
    """`answer(request)` returns a status, a body and headers, or None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (found := answer(self)) is None:
                return
            status, body, headers = found
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = do_CONNECT = handle_any

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def hub(repos):
    """An `answer` that serves these files of each data set or model, as the Hugging Face Hub would."""

    def answer(request):
        address = urlsplit(request.path)
        match = re.match(r"/(api/)?(?:datasets/|models/)?([^/]+/[^/]+)/?([^/]*)/?([^/]*)/?(.*)", unquote(address.path))
        if not match or (files := repos.get(match[2])) is None:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        listing = [{"type": "file", "path": name, "size": len(data), "oid": COMMIT} for name, data in files.items()]
        if match[3] == "resolve" and match[5] in files:
            data = files[match[5]]
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(data).hexdigest()}
            if span := re.match(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")):
                return 206, data[int(span[1]) : int(span[2] or len(data)) + 1], headers
            return 200, data, headers
        if match[3] == "paths-info":
            return 200, [item for item in listing if item["path"] in parse_qs(request.body.decode())["paths"]], {}
        if match[3] == "tree" and not match[5]:
            return 200, listing, {}
        if match[3] in ("", "revision"):
            return 200, {"id": match[2], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}, {}
        return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}

    return answer
