import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import json, pathlib, sys
import kernels

asked = []
def spy(name, *given, **options):
    asked.append(name)
    raise FileNotFoundError(name)
kernels.get_kernel = spy

import mgt_core
from mgt_core.contracts import InputError
from tests import synthetic

neo, naming, recipe = sys.argv[1:]
rows = synthetic.split_pairs(4, 2, 2)
mgt_core.train(rows, detector=recipe)
mgt_core.score(rows, detectors=f"rank:model={neo}", quantization="4bit")
for trusted in (False, True):
    try:
        mgt_core.score(rows, detectors=f"rank:model={naming}", trust_remote_code=trusted)
    except InputError as error:
        print(json.dumps([asked, "--trust-remote-code" in str(error)]))
"""


def test_no_library_and_no_config_fetches_a_kernel_unless_the_run_trusts_remote_code(tiny, small, tmp_path):
    pytest.importorskip("kernels")
    import transformers

    neo = tiny.untrained(tmp_path / "neo", transformers.GPTNeoConfig, attention_types=[[["global"], 1]])
    config = Path(tiny.gpt2(tmp_path / "naming"), "config.json")
    config.write_text(config.read_text().replace("{", '{"attn_implementation": "someone/attention",', 1))
    command = [sys.executable, "-c", SCRIPT, neo, config.parent, small("finetuned", adapter="lora")]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert ended.stdout.splitlines() == ["[[], true]", '[["someone/attention"], false]'], ended.stderr
