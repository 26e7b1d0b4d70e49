import json

import pytest

import mgt_core
from mgt_core.contracts import InputError, specs
from mgt_core.engine.engine import LocalEngine
from mgt_core.text.language import code_of
from mgt_core.training import loop
from tests import synthetic


def rows(lang, first, train):
    splits = ["train"] * train + ["validation"] * 5 + ["test"] * 2
    return [row for n, split in enumerate(splits) for row in synthetic.pairs(1, first + n, split=split, lang=lang)]


ROWS = synthetic.marked([*rows("en", 0, 8), *rows("German", 100, 8), *rows("fr", 200, 2)])
RUSSIAN = "Это короткий пробный текст, который нужен только для проверки маршрута. " * 8


def scores(folder):
    """Of one text, said to be in each of these languages."""
    asked = [{"id": lang, "text": ROWS[0]["text"], "lang": lang} for lang in ("en", "de-AT", "fr", "../en")]
    return mgt_core.score([*asked, {"id": "none", "text": RUSSIAN}], detectors=folder)


def test_each_expert_trains_on_its_own_rows_and_each_text_meets_one(small, monkeypatch):
    trained_on, train = {}, loop.train

    def spy(learner, records, validation, part):
        trained_on[part] = {record.lang for record in (*records, *validation)}
        return train(learner, records, validation, part)

    monkeypatch.setattr(loop, "train", spy)
    trained = mgt_core.train(ROWS, detector=small("language-experts", min_texts=8))
    assert trained_on == {
        "expert for unknown": {"en", "German", "fr"},
        "expert for de": {"German"},
        "expert for en": {"en"},
    }
    assert any("an expert of their own: fr" in warning for warning in trained.summary.warnings)

    read, classify = [], LocalEngine.classify
    monkeypatch.setattr(LocalEngine, "classify", lambda *given: (read.extend(given[2]), classify(*given))[1])
    monkeypatch.setenv("MGT_HOME", str(trained.path / "empty cache"))
    found = scores(trained.path)
    assert [item.note.removeprefix("expert: ") for item in found] == ["en", "de", "unknown", "en", "unknown"]
    assert (len(read), len({item.raw for item in found[:4]})) == (4, 3)
    run = mgt_core.evaluate(ROWS, detectors=trained.path)
    assert {(row.lang, row.note) for row in run.predictions} >= {("German", "expert: de"), ("fr", "expert: unknown")}


def test_replacing_the_german_expert_changes_german_scores_only(small, tiny, encoder, tmp_path):
    ready = tiny.classifier(tmp_path / "ready", "Fake", "Real")
    changes = ({}, {"ready": [f"de={ready}"]}, {"backbones": [f"de={encoder}"]})
    specs = (small("language-experts", min_texts=8, **change) for change in changes)
    before, *others = (scores(mgt_core.train(ROWS, detector=spec, device="cpu").path) for spec in specs)
    for after in others:
        assert [old.id for old, new in zip(before, after, strict=True) if old.raw != new.raw] == ["de-AT"]


def test_experts_share_one_scale_and_an_only_language_is_trained_once(small):
    trained = mgt_core.train(synthetic.marked(rows("en", 0, 8)), detector=small("language-experts", min_texts=8))
    assert {loss.part for loss in trained.summary.losses} == {"expert for unknown"}
    held_out = [row for row in ROWS if row["split"] == "validation" and row["lang"] == "en"]
    raws = [item.raw for item in mgt_core.score(held_out, detectors=trained.path)]
    assert sum(1 / (1 + 2.718281828**-raw) for raw in raws) == pytest.approx(5, abs=1e-3)  # as a logistic fit ensures

    file = trained.path / "weights/experts.json"
    calibration = json.loads(file.read_text())["experts"]["en"]["calibration"]
    assert (calibration["n_human"], calibration["n_machine"]) == (5, 5)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"experts": {}}))
    with pytest.raises(InputError, match="copy the whole detector folder"):
        scores(trained.path)


@pytest.mark.parametrize("listed", ["[de]", "[de=a,German=b]", "[=a]"])
def test_a_list_of_models_must_name_each_language_once(listed):
    with pytest.raises(InputError, match="give each language once"):
        specs.parse("detectors", f"language-experts:ready={listed}")


@pytest.mark.parametrize("name", ["../../x", "a/b", "C:\\x", ".", "", "unknown"])
def test_a_language_s_name_never_becomes_a_path(name):
    assert code_of(name) is None
