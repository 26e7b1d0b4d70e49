import hashlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import mgt_core
from mgt_core.cli import main
from mgt_core.contracts import InputError, TokenRequest
from mgt_core.contracts.digests import digest
from mgt_core.engine.engine import LocalEngine
from mgt_core.store import cache
from tests import synthetic
from tests.store.earlier import store_raw

ROWS = synthetic.pairs(3)


def command(capsys, *flags):
    with pytest.raises(SystemExit, match="0"):
        main(["cache", "--json", *flags])
    return json.loads(capsys.readouterr().out)


def test_the_file_stays_within_its_limit_and_keeps_what_was_used_last(monkeypatch):
    monkeypatch.setenv("MGT_CACHE_GB", "0.001")
    monkeypatch.setattr(cache, "_FRESH_SECONDS", -1)
    store = cache.Cache()
    for number in range(60):
        store.put({f"key {number}": os.urandom(50_000)}, "statistics")
        assert store.get(["key 0"])
        assert store.path.stat().st_size <= 1_000_000
    kept = store.get(f"key {number}" for number in range(60))
    assert set(kept) == {"key 0", *(f"key {number}" for number in range(61 - len(kept), 60))}
    assert len(kept) > 14


def test_a_limit_of_nothing_changes_no_score(model, monkeypatch):
    expected = mgt_core.score(ROWS, detectors=f"@fast:model={model}", no_cache=True)
    monkeypatch.setenv("MGT_CACHE_GB", "0")
    assert mgt_core.score(ROWS, detectors=f"@fast:model={model}") == expected
    assert not any(kind["entries"] for kind in cache.Cache().contents().kinds.values())


@pytest.mark.parametrize("limit", ["-1", "nan", "inf", "5 GB"])
def test_a_limit_that_is_no_size_is_an_error(monkeypatch, limit):
    monkeypatch.setenv("MGT_CACHE_GB", limit)
    with pytest.raises(InputError, match="MGT_CACHE_GB"):
        cache.Cache()


def test_the_command_inspects_and_clears_the_cache_and_nothing_else(model, data, capsys):
    run = mgt_core.evaluate(data, detectors=[f"rank:model={model}", "stylometric"], split="none", limit=6)
    before = command(capsys)
    entries = {name: kind["entries"] for name, kind in before["kinds"].items()}
    assert entries == {"scores": 12, "statistics": 6, "samples": 0, "generations": 0}
    assert before["bytes"] == cache.Cache().path.stat().st_size
    assert command(capsys, "--clear")["bytes"] == 0
    assert (run.path / "summary.json").is_file()


def test_a_text_s_ranks_cannot_be_read_from_the_file(model, monitor):
    [found] = LocalEngine(monitor).token_stats(TokenRequest(model), [ROWS[0]["text"]])
    stored = cache.Cache().path.read_bytes()
    pairs = np.stack([found.log_prob, found.rank], axis=1).astype("<f4")
    assert not any(pair.tobytes() in stored for pair in pairs)
    assert cache.Cache().contents().kinds["statistics"]["bytes"] > pairs.nbytes


def test_the_file_gives_away_neither_a_key_nor_its_value():
    store = cache.Cache()
    store.put({"the key": b"the value", "empty": b""}, "scores")
    assert store.get(["the key", "empty", "absent"]) == {"the key": b"the value", "empty": b""}
    assert not any(secret in store.path.read_bytes() for secret in (b"the key", b"the value"))


def store_masked(store, key, value):
    """Write a row as the versions before AES did."""
    name, salt = digest(3, key), os.urandom(16)
    stream = hashlib.shake_256(key.encode() + salt).digest(len(value))
    masked = salt + (np.frombuffer(value, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
    store_raw(store, {name: masked})


@pytest.mark.parametrize("old_home", [cache.Cache, cache.PaidReplies])
def test_a_reply_that_an_earlier_version_masked_is_stored_again_under_the_cipher(old_home, monkeypatch):
    store_masked(old_home(), "key", b"a reply")
    assert cache.PaidReplies(tell=pytest.fail).get(["key", "absent"]) == {"key": b"a reply"}
    cache.Cache().clear()
    monkeypatch.setattr(cache, "_unmask", pytest.fail)
    assert cache.PaidReplies().get(["key"]) == {"key": b"a reply"}
    assert cache.PaidReplies().contents().kinds["generations"]["entries"] == 1


def test_a_damaged_masked_reply_is_not_taken_for_an_answer():
    told, replies = [], cache.PaidReplies(tell=lambda text: told.append(text))
    store_masked(replies, "key", b"a reply")
    with closing(sqlite3.connect(replies.path)) as database, database:
        database.execute("UPDATE entries SET value = substr(value, 1, 25)")
    assert (replies.get(["key"]), len(told)) == ({}, 1)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE entries SET value = substr(value, 1, 30)",
        "UPDATE entries SET value = CAST(replace(CAST(value AS TEXT), '1', '2') AS BLOB)",
        "UPDATE entries SET value = (SELECT value FROM entries ORDER BY id LIMIT 1)",
        "UPDATE entries SET value = NULL",
        "UPDATE entries SET value = 'text'",
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
    ],
)
def test_whatever_is_damaged_is_computed_again(damage, model, monitor, events, no_models):
    specs = [f"log-rank:model={model}", "stylometric"]
    expected, path = mgt_core.score(ROWS, detectors=specs), cache.Cache().path
    if callable(damage):
        path.write_bytes(damage(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(damage)
    assert mgt_core.score(ROWS, detectors=specs, monitor=monitor) == expected
    assert any("damaged" in getattr(event, "text", "") for event in events)
    no_models()
    assert mgt_core.score(ROWS, detectors=specs) == expected


SHARING = """
import sys
from mgt_core.store.cache import Cache

for number in range(60):
    own = {f"{name} {number}": f"{name} {number}".encode() * 500 for name in (sys.argv[1], "all")}
    Cache(tell=sys.exit).put(own, "scores")
    assert Cache(tell=sys.exit).get(own).items() <= own.items()
"""


@pytest.mark.parametrize("gigabytes", ["1", "0.0001"])
def test_processes_share_one_cache_from_its_first_moment(gigabytes, monkeypatch):
    monkeypatch.setenv("MGT_CACHE_GB", gigabytes)
    processes = [subprocess.Popen([sys.executable, "-c", SHARING, name]) for name in "abcd"]
    assert [process.wait() for process in processes] == [0] * 4
    assert (cache.Cache().contents().kinds["scores"]["entries"] == 300) == (gigabytes == "1")
