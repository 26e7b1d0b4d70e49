"""Detectors that wait or fail, for an app under test to load."""

import os
import time
from pathlib import Path

from mgt_core.contracts import Detector, Score, register


@register("waiting")
class Waiting(Detector):
    """Goes on until it is stopped, or the file that MGT_TEST_GATE names exists."""

    def score(self, texts, engine):
        for beat in range(2000):
            if Path(os.environ["MGT_TEST_GATE"]).exists():
                break
            engine.monitor.check()
            engine.monitor.log(f"beat {beat}")
            engine.monitor.progress("Waiting", beat, 2000)
            time.sleep(0.1)
        return [Score(float(len(text)), float(len(text))) for text in texts]


@register("broken")
class Broken(Detector):
    """Its error quotes the text."""

    def score(self, texts, engine):
        raise ValueError(texts[0])
