"""A pile of documents, from a zip to a table and reports. The texts are the bundled example's, or synthetic."""

import csv
import hashlib
import json
import zipfile

import pandas as pd
import pytest

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Progress
from mgt_core.data import submissions
from mgt_core.data.dataset import load_example
from mgt_core.report import pile
from mgt_core.workflows import detect
from tests import synthetic
from tests.data import writers

HUMANS, MACHINES = ([record.text for record in load_example() if record.label == label] for label in (0, 1))
BROKEN = {"scan.pdf": "may be a scan", "cut.docx": "may be damaged", "essay.pages": "not in a format"}


def moodle(folder):
    """27 essays in nine formats, three broken files, and what a Mac and Word leave behind."""
    members = {"__MACOSX/._a.txt": "?", "Student 1_1_assignsubmission_file_/~$essay.docx": "?", ".DS_Store": "?"}
    for number, texts in enumerate((HUMANS[:3], MACHINES[:3], [*HUMANS[3:7], *MACHINES[:3]])):
        (own := folder / f"made-{number}").mkdir()
        blocks = [
            (text.encode("ascii", "ignore").decode().replace("%", "").replace("$", ""), "prose") for text in texts
        ]
        for file in writers.every_format(own, [*blocks, (synthetic.text(0), "quotation")]):
            members[f"Student {len(members) - 2}_{number}_assignsubmission_file_/{file.name}"] = file.read_bytes()
    writers.pdf(folder / "scan.pdf", "")
    contents = ((folder / "scan.pdf").read_bytes(), (own / "essay.docx").read_bytes()[:300], "?")
    return writers.packed(folder / "class.zip", members | dict(zip(BROKEN, contents, strict=True)))


def results(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_zip_becomes_a_table_and_a_report_on_each_document(tmp_path, mgt):
    archive, out = moodle(tmp_path), tmp_path / "out"
    printed, rows = mgt("detect", archive, "--out", out).out, results(out)
    assert "30 documents. 9 machine, 9 mixed, 9 human, 3 without a verdict." in printed
    assert "all 27 that were judged. The chance of at least one false flag is then up to 23.8%." in printed
    assert len(printed.splitlines()) < 40
    assert {row["name"]: BROKEN[row["name"]] in row["reason"] for row in rows[27:]} == dict.fromkeys(BROKEN, True)
    assert len({(row["verdict"], row["machine_share"]) for row in rows[:27]}) == 3
    index = (out / "index.html").read_text("utf-8")
    for row in rows:
        report = (out / row["report"]).read_text("utf-8")
        digest = hashlib.sha256(zipfile.ZipFile(archive).read(row["name"])).hexdigest()
        assert (digest in report, row["report"] in index, "ngrams version" in report) == (True, True, True)
        assert [other["name"] for other in rows if other["name"] in report and other not in rows[27:]] in (
            [],
            [row["name"]],
        )
        assert (str(tmp_path) in report, "http" in report, "<script" in report) == (False, False, False)
    mixed, human = ((out / rows[n]["report"]).read_text("utf-8") for n in (9, 18))
    assert all(part in mixed for part in ("not proof", "1 in 100", "<b>left out: quotation</b>", "<mark class="))
    assert (MACHINES[0][:30] in mixed, MACHINES[0][:30] in human) == (True, False)


def test_a_folder_a_zip_inside_it_and_a_table_give_the_same_answers(tmp_path):
    texts = {"Ünal": HUMANS[0], "Bo": MACHINES[0]}
    (folder := tmp_path / "subs").mkdir()
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")
    inner = writers.packed(tmp_path / "inner.zip", {f"{name}.txt": text for name, text in texts.items()})
    writers.packed(folder / "more.zip", {"inner.zip": inner.read_bytes()})
    rows = [{"Student": name, "Text": text} for name, text in texts.items()]
    expected = {name: answer.score for name, answer in zip(texts, mgt_core.detect(texts.values()), strict=True)}
    for given in (folder, pd.DataFrame(rows), rows, writers.table(tmp_path / "a.xlsx", rows)):
        answers = mgt_core.detect(given)
        names = [name.rpartition("/")[2].removesuffix(".txt") for name in pile.short_names(answers).values()]
        assert dict(zip(names, (answer.score for answer in answers), strict=True)) == expected


def test_names_and_texts_stay_text_and_inside_the_folder(tmp_path):
    names = ["../../evil.txt", "/etc/evil.txt", "..\\..\\evil.md", "=1+1.txt", "<img src=x>.txt"]
    archive = writers.packed(tmp_path / "a.zip", dict.fromkeys(names, f"<script>alert(1)</script> {MACHINES[0]}"))
    (tmp_path / "deep").mkdir()
    before, out = set(tmp_path.rglob("*")), tmp_path / "deep" / "out"
    mgt_core.detect(archive, out=out, no_cache=True)
    assert all(out in (file, *file.parents) for file in set(tmp_path.rglob("*")) - before)
    assert (len(list(out.glob("reports/*"))), "'=1+1.txt" in {row["name"] for row in results(out)}) == (5, True)
    assert not any(tag in page.read_text("utf-8") for page in out.rglob("*.html") for tag in ("<img", "<script>alert"))


@pytest.mark.parametrize(("limit", "value"), [("MOST_MEMBERS", 3), ("MOST_UNPACKED_BYTES", 4000)])
def test_an_archive_past_a_limit_is_refused_with_the_archives_inside_it(limit, value, tmp_path, monkeypatch):
    inner = writers.packed(tmp_path / "inner.zip", {f"{n}.txt": "a" * 1500 for n in range(3)})
    monkeypatch.setattr(submissions, limit, value)
    with pytest.raises(InputError, match="over the limit"):
        mgt_core.detect(writers.packed(tmp_path / "a.zip", {"inner.zip": inner.read_bytes()}))


def test_a_damaged_or_locked_member_gets_its_row_and_a_lone_bad_file_an_error(tmp_path):
    content = bytearray(
        writers.packed(tmp_path / "a.zip", dict.fromkeys(("a.txt", "b.txt", "c.txt"), HUMANS[0])).read_bytes()
    )
    content[60] ^= 0xFF
    content[content.rindex(b"PK\1\2") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(content)
    damaged, whole, locked = mgt_core.detect(tmp_path / "a.zip")
    assert ("damaged" in damaged.refused, whole.refused, "encrypted" in locked.refused) == (True, None, True)
    (tmp_path / "b.zip").write_bytes(content[:200])
    with pytest.raises(InputError, match="cannot be unpacked"):
        mgt_core.detect(tmp_path / "b.zip")


def test_a_stopped_run_goes_on_and_ends_as_an_undisturbed_one(tmp_path, monkeypatch, monitor, events):
    monkeypatch.setattr(detect, "_AT_ONCE", 2)
    texts, out = [*HUMANS[:3], f"{MACHINES[0]}\n\n> Quoted.", "Short."], tmp_path / "out"
    stopping = Monitor(lambda event: event == Progress("Judging documents", 4, 5) and stopping.cancel())
    with pytest.raises(Cancelled):
        mgt_core.detect(texts, out=out, monitor=stopping, explain=True)
    with (out / "answers.jsonl").open("a") as file:
        file.write('{"format": "mgt-ans')
    assert mgt_core.detect(texts, out=out, monitor=monitor, explain=True) == mgt_core.detect(texts, explain=True)
    assert any("4 of 5 documents were judged before" in getattr(event, "text", "") for event in events)
    assert (
        len(results(out))
        == sum("answers" in json.loads(line) for line in (out / "answers.jsonl").read_bytes().splitlines())
        == 5
    )


def test_finished_results_are_added_to_but_not_replaced_unasked(tmp_path):
    out = tmp_path / "out"
    mgt_core.detect(HUMANS[:2], out=out)
    mgt_core.detect(HUMANS[:3], out=out)
    for texts, options in ((HUMANS[:1], {}), (HUMANS[:3], {"fpr": 0.001}), (MACHINES[:3], {})):
        with pytest.raises(InputError, match="pass --overwrite"):
            mgt_core.detect(texts, out=out, **options)
    assert len(results(out)) == 3
    (out / "results.csv").write_text("my notes")
    with pytest.raises(InputError, match="has been changed"):
        mgt_core.detect(HUMANS[:3], out=out)
    (out / "results.csv").unlink()
    with pytest.raises(InputError, match="other documents"):
        mgt_core.detect(MACHINES[:1], out=out)
    mgt_core.detect(MACHINES[:1], out=out, overwrite=True)
    assert len(results(out)) == len(list(out.glob("reports/*"))) == 1
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match=r"already holds index\.html"):
        mgt_core.detect(HUMANS[0], out=tmp_path)
    with pytest.raises(InputError, match="lies inside"):
        mgt_core.detect(tmp_path, out=tmp_path / "new")


def test_the_assignment_is_left_out_of_the_score(tmp_path):
    writers.word(tmp_path / "task.docx", task := " ".join(MACHINES[:3]))
    [whole], [own] = (
        mgt_core.detect(f"{task}\n\n{HUMANS[0]}", exclude=files) for files in ([], tmp_path / "task.docx")
    )
    assert (whole.verdict in ("machine", "mixed"), own.score) == (True, mgt_core.detect(HUMANS[0])[0].score)
    assert "Over half of the text was left out" in own.cautions[0]


def old_work(folder, **sizes):
    texts = {
        f"{group}/{n}.txt": synthetic.text(f"{group} {n}", 0) for group, size in sizes.items() for n in range(size)
    }
    return writers.packed(folder / "old.zip", texts | {"first/broken.pdf": "?", "first/copy.txt": texts["first/0.txt"]})


def test_a_school_s_threshold_is_certified_in_one_step_and_used_by_name(tmp_path, mgt):
    archive = old_work(tmp_path, first=70, second=60)
    said = mgt("certify", archive, "--name", "our-school", "--fpr", 0.05, "--groups", "folder")
    assert "at most 5% for each writer (first, second)" in said.out
    assert "1% needs 299 documents in each group, which is 229 more of first, 239 more of second" in said.out
    assert "1 of 132 documents cannot be used" in said.err
    answers = mgt_core.detect(archive, detectors="our-school")
    assert ({answer.fpr for answer in answers}, {answer.verdict for answer in answers} & {"machine", "mixed"}) == (
        {0.05, None},
        set(),
    )
    assert answers[0].threshold == max(answer.score for answer in answers if answer.verdict)


def test_too_little_work_says_how_much_more_and_what_it_can_certify(tmp_path):
    with pytest.raises(
        InputError, match=r"needs 299 documents, which is 229 more.* can certify 4.2%: pass --fpr 0.042"
    ):
        mgt_core.certify(old_work(tmp_path, first=70), name="ours")
    assert mgt_core.certify(tmp_path / "old.zip", name="ours", fpr=0.042).fit.certificate.n_human == 70
    with pytest.raises(InputError, match="a built-in detector has that name"):
        mgt_core.certify(tmp_path / "old.zip", name="default")


def test_no_submission_goes_missing_or_stops_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(submissions, "MOST_MEMBERS", 5)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "subs").mkdir()
    writers.packed(folder / "project.zip", {f"{n}.txt": "" for n in range(6)})
    (folder / "README.md").write_text(HUMANS[0], encoding="utf-8")
    writers.word(folder / "License.docx", HUMANS[1])
    for given in (folder, folder.relative_to(tmp_path)):
        licence, readme, project = mgt_core.detect(given, out="out")
        assert (licence.refused, readme.refused, "over the limit" in project.refused) == (None, None, True)


def test_certifying_says_each_thing_once(tmp_path, mgt):
    few = mgt_core.train(synthetic.pairs(8), detector="stylometric", split="none", out=tmp_path / "few")
    assert "rough too, unless it is certified" in few.summary.warnings[0]
    result = mgt("certify", old_work(tmp_path, first=70), "-d", few.path, "--name", "ours", "--fpr", "0.05")
    assert [(result.out + result.err).count(said) for said in ("rough probabilities", "is certified on")] == [1, 1]


def test_unusable_documents_are_warned_of_but_not_named_in_the_detector(monitor):
    result = mgt_core.certify([*HUMANS[:70], "Too short."], name="ours", fpr=0.05, monitor=monitor)
    assert monitor.warnings[0].startswith("1 of 71 documents cannot be used")
    assert "cannot be used" not in (result.path / "summary.json").read_text(encoding="utf-8")
