"""The records of jobs, without a browser."""

import pytest

from mgt_core.ui.history import JobRecord, stored_jobs


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("openai:any@http://me:made-up@localhost/v1", "openai:any@http://localhost/v1"),
        ("openai:any@http://localhost/v1?key=made-up", "openai:any@http://localhost/v1"),
        ("openai:any@http://localhost/v1?api-version=v1&key=made-up", "openai:any@http://localhost/v1"),
        ('gptzero:url="http://localhost/#made-up",x=1', 'gptzero:url="http://localhost/",x=1'),
        ("openai:any@http://localhost/v1?api-version=2024-10-21",) * 2,
    ],
)
def test_a_key_in_an_address_is_not_stored(typed, kept, home):
    JobRecord(panel="build", verb="build", keywords={"generator": [typed]}, error=f"{typed} is wrong").write()
    [record] = stored_jobs()
    assert record.keywords == {"generator": [kept]}
    assert "made-up" not in next((home / "jobs").iterdir()).read_text(encoding="utf-8")


def test_a_damaged_record_is_reported_and_hides_no_other(home, caplog):
    (record := JobRecord(panel="train", verb="train")).write()
    (home / "jobs/cut.json").write_text('{"panel": "tr')
    assert stored_jobs() == [record]
    assert "cut.json cannot be read" in caplog.text
