import json
from collections import Counter
from pathlib import Path

from sklearn.metrics import roc_auc_score

from mgt_core import load_data
from mgt_core.text.segment import count_words


def test_the_example_is_150_fair_pairs_in_its_stored_split():
    example = load_data("example")
    sizes = {"train": 40, "validation": 10, "test": 100}
    assert Counter((r.split, r.label) for r in example) == {(s, y): n for s, n in sizes.items() for y in (0, 1)}
    assert len({(record.group, record.split) for record in example}) == 150
    words = [count_words(record.text) for record in example]
    assert min(words) >= 50
    assert 0.45 < roc_auc_score([record.label for record in example], words) < 0.55
    assert "Draw no conclusions" in example.warnings[0]
    assert "American Presidency Project" in example.warnings[0]


def test_human_texts_come_from_speeches_before_2022_and_are_not_stored():
    lines = (Path(__file__).parents[2] / "examples/sotu.jsonl").read_text(encoding="utf-8").splitlines()
    for item in map(json.loads, lines):
        if item["label"] == 0:
            assert "text" not in item
            assert int(item["meta"]["speech"][:4]) < 2022
        else:
            assert item["model"] == "HuggingFaceTB/SmolLM2-360M-Instruct"
