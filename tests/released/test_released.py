"""What the latest release gave its users. A change that fails here needs an upgrade step in CHANGELOG.md."""

import json
from pathlib import Path

import pytest

import mgt_core
from mgt_core.store.detectors import shipped_folders
from tests import synthetic
from tests.released.interface import NAMES, interface

GOLDEN = json.loads(Path(__file__).with_name("golden-scores.json").read_text(encoding="utf-8"))


def test_every_released_name_flag_and_endpoint_is_still_there():
    assert set(NAMES.read_text(encoding="utf-8").splitlines()) - interface() == set()


def golden_texts():
    """Texts of the bundled example, one of several passages, a disguised one with layout, and a synthetic one."""
    texts = [record.text for record in mgt_core.load_data("example")][:6]
    disguised = "# A title\n\n" + texts[0].replace("a", "\N{CYRILLIC SMALL LETTER A}", 9).replace(". ", ".\u200b\n")
    return [*texts[:4], "\n\n".join(texts[3:]), disguised, synthetic.text(0)]


@pytest.mark.weights
@pytest.mark.parametrize("name", GOLDEN)
def test_the_shipped_fits_and_their_methods_give_the_released_scores(name):
    # Rounding can move one of Lastde's cosines to the next bin, or one token to the next of GLTR's.
    tolerance = {"lastde": {"rel": 0.06}, "lastde-pp": {"abs": 0.5}, "gltr": {"abs": 0.1}}.get(name, {})
    close = {"rel": 2e-3, "abs": 2e-3} | tolerance
    answers = mgt_core.detect(golden_texts(), detectors=name, any_text=True)
    for answer, golden in zip(answers, GOLDEN[name], strict=True):
        assert answer.raw == pytest.approx(golden["raw"], **close)
        if name in shipped_folders():
            assert answer.score == pytest.approx(golden["score"], **close)
            assert answer.probability in (None, pytest.approx(golden["probability"], **close))
