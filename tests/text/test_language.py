"""The samples here are synthetic."""

import inspect
import json.encoder

import pytest

from mgt_core.text.language import CODE, REPETITION, kind_of
from tests import synthetic

PARAGRAPHS = [synthetic.text(n, sentences=5 + n) for n in range(6)]
PROSE = "The council met on Tuesday and agreed that the old bridge, which has been closed since March, will be mended."


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (" ".join(PARAGRAPHS), "en"),
        (f"{PROSE}\n```\nx = f(1)\n```\nThey hold that |a| < |b| in 3 of the 12 cases.", "en"),
        (" ".join([PROSE] * 30), REPETITION),
        (inspect.getsource(json.encoder)[-6000:], CODE),
        (f"{PROSE}\n```\n{PROSE}\n{PROSE}\n```", CODE),
        ("\n".join(f"| town number {n} | {3 * n} people | very small |" for n in range(30)), CODE),
        ("\n".join(f"{n},{n * n},0.{n},yes" for n in range(60)), CODE),
        ("\n\n".join(f"Cell {n}" for n in range(60)), CODE),
        ("Der Rat hat am Dienstag beschlossen, dass die alte Brücke im Frühjahr wieder geöffnet wird.", "de"),
        ("市议会星期二开会，决定修理那座从三月起就关闭的旧桥。", "zh"),
    ],
    ids=range(10),
)
def test_kinds_of_text(text, kind):
    assert kind_of(text) == kind
