"""A real Ray of two workers, in a network namespace that has only loopback. It prints what it found.

The file is also the plug-in of the detectors that it uses.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

from mgt_core.contracts import Cancelled, InputError, Monitor, OneModelDetector, Progress, TextDetector, register

SET_FLAGS, UP = 0x8914, 0x1


def note(name, line):
    with Path(name).open("a") as file:
        file.write(f"{line}\n")


@register("fragile")
class Fragile(OneModelDetector):
    """The first worker to reach its second shard dies."""

    def score(self, texts, engine):
        scores = super().score(texts, engine)
        if os.getpid() != int(os.environ["DRIVER"]):
            note("weights", f"{os.getpid()} {id(engine.load([self.model], 'causal')[0])}")
            if Path("weights").read_text().count(f"{os.getpid()} ") == 2:
                with contextlib.suppress(FileExistsError), Path("killed").open("x"):
                    os.kill(os.getpid(), signal.SIGKILL)
        return scores

    def statistic(self, tokens):
        return float(tokens.log_prob.max())


@register("counted")
class Counted(TextDetector):
    def statistic(self, text):
        note("counted", len(text))
        return len(text)


@register("faulty")
def faulty(texts):
    raise InputError("Its own words.")


def main(model):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This runs only in a network namespace of its own.")
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.environ["DRIVER"] = str(os.getpid())

    import mgt_core
    from mgt_core.engine import cluster
    from tests import synthetic

    for name in ("fragile", "counted", "faulty"):
        del mgt_core.contracts.registry._plugins["detectors"][name]
    rows, local = synthetic.pairs(96), {"plugins": __file__, "no_cache": True}
    ray, found = local | {"engine": "ray", "workers": 2}, {}
    asked = {"detectors": [f"fragile:model={model}", f"lastde-pp:model={model}"], "attacks": "typo", "split": "none"}
    for name, options in (("local", local), ("ray", ray)):
        mgt_core.evaluate(rows, out=name, **asked, **options)

    def stop(event):
        if isinstance(event, Progress) and event.done:
            monitor.cancel()

    monitor = Monitor(stop)
    with contextlib.suppress(Cancelled):
        mgt_core.score(rows, detectors="counted", monitor=monitor, **ray)
    ray_module = sys.modules["ray"]
    while ray_module.available_resources().get("CPU") != ray_module.cluster_resources()["CPU"]:
        os.sched_yield()
    damaged, *whole = sorted(cluster._folder().glob("*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    found["kept"] = sum(len(cluster._read(file)[0]) for file in whole)
    Path("counted").unlink()
    scores = mgt_core.score(rows, detectors=["counted", "faulty"], **ray)
    found["counted again"] = len(Path("counted").read_text().split())
    found["lengths"] = [each.score for each in scores] == [len(row["text"]) for row in rows]
    found["failures"], found["left"] = scores.failures, list(map(str, cluster.stored()))
    counters = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines() if line.startswith("Ip:")]
    found["sought a route"] = int(dict(zip(*counters, strict=True))["OutNoRoutes"])
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
