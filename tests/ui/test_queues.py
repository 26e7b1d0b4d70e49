"""No visitor can starve the others."""

import threading

import pytest

from mgt_core.contracts import InputError
from mgt_core.contracts.events import silent
from mgt_core.ui import queues
from mgt_core.ui.queues import VISITOR_ADDRESS, Queue, RateLimit, visitor_address
from mgt_core.ui.sources import Limits
from tests.ui.apps import running
from tests.ui.test_public import PLAIN, TEXT, connect, refusal, until


def test_a_newcomer_goes_before_another_s_further_jobs_and_nobody_fills_the_queue():
    queue, gate, order, threads = Queue(Limits(queue_each=3)), threading.Event(), [], []

    def job(visitor):
        VISITOR_ADDRESS.set(visitor)
        try:
            with queue.turn(silent(), lambda ahead: None):
                gate.wait(30)
                order.append(visitor)
        except InputError as error:
            order.append(str(error))

    for visitor in "aaaabbc":
        threads.append(threading.Thread(target=job, args=(visitor,)))
        threads[-1].start()
        until(lambda: len(queue._jobs) + len(order) == len(threads))
    gate.set()
    for thread in threads:
        thread.join()
    assert "up to 3 jobs for one address" in order[0]
    assert "".join(order[1:]) == "abcaba"


def test_the_rate_is_that_of_the_last_minute(monkeypatch):
    limit, clock = RateLimit(2), iter([0, 30, 59, 61])
    monkeypatch.setattr(queues, "time", type("Clock", (), {"monotonic": clock.__next__}))
    limit.count()
    limit.count()
    with pytest.raises(InputError, match="2 jobs a minute"):
        limit.count()
    limit.count()


@pytest.mark.parametrize(
    ("peer", "forwarded", "expected"),
    [
        ("8.8.8.8", "9.9.9.9", "8.8.8.8"),
        ("10.0.0.2", "9.9.9.9, 8.8.8.8, 10.0.0.1", "8.8.8.8"),
        ("::ffff:8.8.8.8", "", "8.8.8.8"),
        ("2600:1:2:3::7", "", "2600:1:2:3::/64"),
        ("10.0.0.2", "nonsense, 192.168.0.9", "192.168.0.9"),
        ("192.168.0.9", "", "192.168.0.9"),
    ],
)
def test_a_visitor_is_known_by_the_address_that_it_cannot_make_up(peer, forwarded, expected):
    assert visitor_address(peer, forwarded) == expected


def test_a_new_session_does_not_escape_the_rate_and_another_address_is_served(tmp_path):
    with running("--public", MGT_PUBLIC_JOBS_A_MINUTE=1, GRADIO_TEMP_DIR=tmp_path) as address:
        first, again, other = (connect(address, headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in (1, 1, 2))
        assert first.predict(TEXT, PLAIN, api_name="/detect")["detections"]
        assert "jobs a minute for one address" in refusal(again, "detect", TEXT, PLAIN)
        assert other.predict(TEXT, PLAIN, api_name="/detect")["detections"]
