"""The app's messages name its own fields and tabs."""

import ast
import re

import pytest

from mgt_core.contracts import registry
from mgt_core.ui.labels import label_of, with_field_names
from mgt_core.workflows.config import EvaluateConfig
from tests.ui.apps import ROOT

# Only the command line shows these, or they tell how to start the app.
FOR_THE_TERMINAL = (
    "cli",
    "ui/app.py",
    "workflows/calls.py",
    "workflows/doctor.py",
    "workflows/study_file.py",
    "models/hardware.py",
    "exports.py",
)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("To test on every record, pass --split none.", "To test on every record, set “Split” to none."),
        ("Pass --human-label 1 or --human-label 0.", "Set “Human label” to 1 or “Human label” set to 0."),
        ("To judge it anyway, pass --any-text", "To judge it anyway, tick “Judge any text”"),
        ("Rename it, or leave --fpr out.", "Rename it, or leave “False-positive rate” out."),
        ("--train and --split both say so", "“Train on” and “Split” both say so"),
        ("Pass --unknown NAME", "Set “Unknown generators”"),
        (
            "To certify it, run mgt train DATA -d mine --fpr 0.05.",
            "To certify it, use the Train tab, with “Detector” set to mine and “False-positive rate” set to 0.05.",
        ),
        ("bands and worst_group need fpr.", "bands and “Certify for each group” need “False-positive rate”."),
        ("build: limit='x' is not valid", "build: “Limit” 'x' is not valid"),
    ],
)
def test_a_flag_becomes_its_field(message, shown):
    assert with_field_names(message) == shown


@pytest.mark.parametrize("name", ["a--limit.csv", "/data/--out/min_words.csv", "typo:min_words=3", "--verbose", "-5"])
def test_a_file_or_a_spec_keeps_its_name(name):
    assert with_field_names(f"There is no {name} here.") == f"There is no {name} here."


def messages(file):
    """Each string in the code that is no docstring. A value that is filled in becomes x."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped |= set(map(id, node.values))
            yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


def test_no_message_in_the_source_keeps_a_flag():
    files = [file for folder in ("mgt_core", "detectors", "attacks") for file in (ROOT / folder).rglob("*.py")]
    files.remove(ROOT / "mgt_core/ui/labels.py")
    shown = [
        file for file in files if not any(f"/{part}" in file.as_posix()[len(str(ROOT)) :] for part in FOR_THE_TERMINAL)
    ]
    flag = re.compile(r'(?<![^\s(])--(?!plugin\b)[a-z]{2}|(?<!")\bmgt (?!run\b)[a-z]')
    with_flags = [message for file in shown for message in messages(file) if flag.search(message)]
    assert len(with_flags) > 50
    assert [message for message in with_flags if flag.search(with_field_names(message))] == []


def test_a_plug_in_s_parameter_does_not_get_the_label_of_an_option_of_its_name():
    owners = (EvaluateConfig, registry.find("detectors", "attribution-features"))
    labels = [label_of(parameter) for owner in owners for parameter in owner.parameters() if parameter.name == "by"]
    assert labels == ["Rates by column", "By"]
