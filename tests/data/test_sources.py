"""Hub data sets, against a stand-in for the Hub. Its libraries read their settings on import, hence a new process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.data import writers
from tests.servers import hub, serving

CARD = """---
configs:
- {config_name: default, data_files: [{split: train, path: train.csv}, {split: test, path: test.csv}]}
- {config_name: extra, data_files: [{split: train, path: test.csv}]}
---
"""
READ_ALL = """
import json, sys
from mgt_core import load_data
from mgt_core.contracts import InputError

found = {}
for spec in sys.argv[1:]:
    try:
        found[spec] = [(record.text, record.label, record.split) for record in load_data(spec)]
    except InputError as error:
        found[spec] = str(error)
print(json.dumps(found))
"""
EXPECTED = {
    "hf:someone/essays": [["NA", 0, "train"], ["007", 1, "test"]],
    "hf:someone/essays::test": [["007", 1, "test"]],
    "hf:someone/essays:extra:train": [["007", 1, None]],
    "hf:someone/packed": [["a b", 1, None]],
    "hf:hc3": [["a b", 0, None], ["c d", 1, None]],
    "hf:Hello-SimpleAI/HC3:finance": [["e f", 0, None], ["g h", 1, None]],
    "hf:raid": [["a b", 0, None], ["c d", 1, None]],
    "hf:mage": [["train", 0, "train"], ["valid", 0, "validation"], ["test", 0, "test"]],
    "hf:yaful/MAGE::validation": [["valid", 0, "validation"]],
    "hf:someone/essays::dev": "Choose from: train, test",
    "hf:someone/essays:other": "It has: default, extra.",
    "hf:someone/languages": "as in hf:someone/languages:en. It has: en, de.",
    "hf:someone/scripted": "Download its data files",
    "hf:someone/missing": "hf auth login",
    "hf:hc3:missing": "could not be read",
    "hf:essays": "give hf:owner/name",
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    repos = {
        "someone/essays": {
            "README.md": CARD.encode(),
            "train.csv": b"text,label\nNA,0\n",
            "test.csv": b"text,label\n007,1\n",
        },
        "someone/languages": {"README.md": CARD.replace("default", "en").replace("extra", "de").encode()}
        | dict.fromkeys(("train.csv", "test.csv"), b"text,label\na,0\n"),
        "someone/scripted": {"scripted.py": b"raise SystemExit"},
        "someone/packed": {
            "train.parquet": writers.table(folder / "a.parquet", [{"text": "a b", "label": 1}]).read_bytes(),
        },
        "Hello-SimpleAI/HC3": {
            "all.jsonl": b'{"human_answers": ["a b"], "chatgpt_answers": ["c d"]}',
            "finance.jsonl": b'{"human_answers": ["e f"], "chatgpt_answers": ["g h"]}',
        },
        "liamdugan/raid": {"train.csv": b"id,model,attack,generation\n1,human,none,a b\n2,mpt,none,c d\n"},
        "yaful/MAGE": {f"{s}.csv": f"text,label,src\n{s},1,cmv_human\n".encode() for s in ("train", "valid", "test")},
    }
    with serving(hub(repos)) as address:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(folder / "home"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", READ_ALL, *EXPECTED]
        done = subprocess.run(
            command, env=kept | settings, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True
        )
    assert not [
        file for file in (folder / "home").rglob("*") if file.suffix in (".csv", ".jsonl", ".parquet", ".arrow")
    ]
    return json.loads(done.stdout)


@pytest.mark.parametrize("spec", EXPECTED)
def test_a_hub_data_set_is_streamed_or_explained(found, spec):
    expected = EXPECTED[spec]
    if isinstance(expected, str):
        assert expected in found[spec]
    else:
        assert found[spec] == expected
