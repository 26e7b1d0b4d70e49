import json
import os

import numpy as np
import pytest

import mgt_core
from mgt_core.cli import main
from mgt_core.contracts import InputError, TokenRequest
from mgt_core.models.engine import LocalEngine
from mgt_core.store import cache
from tests import synthetic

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


def test_spare_entries_go_first(monkeypatch):
    monkeypatch.setenv("MGT_CACHE_GB", "0.001")
    store = cache.Cache()
    for key in ("old", "spare", "new"):
        store.put({key: bytes(400_000)}, "samples", spare=key == "spare")
    assert set(store.get(["old", "spare", "new"])) == {"old", "new"}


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
    assert entries == {"scores": 12, "statistics": 6, "samples": 6, "generations": 0}
    assert before["bytes"] == cache.Cache().path.stat().st_size
    assert command(capsys, "--clear")["bytes"] == 0
    assert (run.path / "summary.json").is_file()


def test_a_text_s_ranks_cannot_be_read_from_the_file(model, monitor):
    [found] = LocalEngine(monitor).token_stats(TokenRequest(model), [ROWS[0]["text"]])
    stored = cache.Cache().path.read_bytes()
    pairs = np.stack([found.log_prob, found.rank], axis=1).astype("<f4")
    assert not any(pair.tobytes() in stored for pair in pairs)
    assert cache.Cache().contents().kinds["statistics"]["bytes"] > pairs.nbytes


def test_a_damaged_cache_says_how_to_recover(capsys):
    path = cache.Cache().path
    path.parent.mkdir(parents=True)
    path.write_text("not a database" * 100)
    with pytest.raises(InputError, match="mgt cache --clear"):
        mgt_core.score(ROWS, detectors="stylometric")
    command(capsys, "--clear")
    assert mgt_core.score(ROWS, detectors="stylometric")[0].score
