"""A rewrite in the manner of human examples."""

from collections.abc import Sequence

from pydantic import Field, PrivateAttr

from mgt_core.contracts import HUMAN, MACHINE, InputError, Record, Refusal, register
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import smaller_class
from mgt_core.data import splits
from mgt_core.data.example import EXAMPLE
from mgt_core.data.loading import load_data
from mgt_core.data.text import collapse_whitespace, fingerprints, sentence_cuts, word_spans

from ._edits import MGT_EVAL
from ._rewriting import Place, Rewriting, piece
from ._steps import Job, Steps


@register("humanize")
class Humanize(Rewriting):
    """Shows a model human and machine texts, and has it rewrite each passage like the human ones."""

    paper = MGT_EVAL
    cost = "a generation as long as the text, after a long prompt"
    groups = ("mgteval",)
    presets = {"paper": {"temperature": 0.9, "example_words": 165}}

    examples: str = EXAMPLE
    """A labelled data set, of whose training split the examples are drawn. Without a stored split, it is split 8:1:1
    as an evaluation would."""
    shots: int = Field(3, ge=1, le=50)
    """The examples of each class."""
    example_words: int = Field(40, ge=10, le=2000)
    """An example is cut at a sentence end before this length."""
    temperature: float = Field(0.8, gt=0, le=10)
    """MGTEval samples at 0.9, at which a small model invents much."""

    _pools: dict[int, list[Record]] = PrivateAttr(default_factory=dict)

    def shown_texts(self, seed: int) -> list[Record]:
        if seed not in self._pools:
            data = load_data(self.examples, monitor=silent())
            records = [record for record in data if record.label is not None]
            if not splits.has_stored_split(records, data.name):
                records = splits.assign_splits(records, splits.DEFAULT_SPLIT, seed)
            pool = [record for record in records if record.split == "train" and record.attack is None]
            if smaller_class(pool) < self.shots:
                raise InputError(
                    f"The training split of {data.name} has under {self.shots} texts of each class: "
                    "give humanize other examples, or fewer shots."
                )
            self._pools[seed] = sorted(pool, key=lambda record: (record.text, record.label))
        return self._pools[seed]

    def rewrite(self, job: Job, places: Sequence[Place]) -> Steps[list[str]]:
        human, machine = ("\n".join(f"- {text}" for text in self._draw(job, label)) for label in (HUMAN, MACHINE))

        def wording(text: str) -> str:
            # With the instruction anywhere but last, a small model mostly rewrites one of the examples.
            return (
                f"Style to avoid:\n{machine}\n\nStyle to imitate:\n{human}\n\nText:\n{text}\n\n"
                "Rewrite the Text above in other words, in the style to imitate. Keep its meaning, "
                "its language and its length."
            )

        return self.write(job, [piece(job, place) for place in places], wording)

    def _draw(self, job: Job, label: int) -> list[str]:
        """A text that is itself in the pool is never its own example."""
        pool, own = [r for r in self.shown_texts(job.engine.seed) if r.label == label], fingerprints(job.text)[1]
        drawn = job.rng.sample(pool, min(self.shots + 1, len(pool)))
        others = [self._cut(record.text) for record in drawn if fingerprints(record.text)[1] != own]
        if len(others) < self.shots:
            raise Refusal("too few examples are left beside the text itself")
        return others[: self.shots]

    def _cut(self, text: str) -> str:
        text = collapse_whitespace(text)
        ends = [end for words, end in sentence_cuts(text) if words <= self.example_words]
        return text[: max(ends or [end for _, end in word_spans(text)[: self.example_words]], default=0)]
