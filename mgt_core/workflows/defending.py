"""Applying the defence to records, and counting what it does to the clean ones."""

from collections import Counter
from dataclasses import replace

from mgt_core.contracts import Monitor, Record
from mgt_core.data.dataset import class_counts
from mgt_core.data.defence import Defence
from mgt_core.store.robustness import DefenceSummary


class Defender:
    def __init__(self, defence: Defence, monitor: Monitor) -> None:
        self._defence, self._monitor = defence, monitor
        self._texts, self._altered, self._changes = Counter[int | None](), Counter[int | None](), Counter[str]()

    def defend(self, record: Record) -> Record:
        """A record that changes says how, in `meta["defence"]`."""
        self._monitor.check()
        text = self._defence.apply(record.text, changes := Counter[str]())
        if record.attack is None:
            self._texts[record.label] += 1
            self._altered[record.label] += text != record.text
            self._changes += changes
        return (
            record
            if text == record.text
            else replace(record, text=text, meta={**record.meta, "defence": dict(changes)})
        )

    def summary(self, dataset: str) -> DefenceSummary:
        texts, altered = class_counts(self._texts), class_counts(self._altered)
        return DefenceSummary(dataset=dataset, texts=texts, altered=altered, changes=self._changes)
