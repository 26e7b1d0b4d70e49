"""How results look in a notebook, and their DataFrames."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from mgt_core.contracts.events import silent
from mgt_core.report.exports import flat
from mgt_core.report.page import chapters_of, fragment, pieces
from mgt_core.report.sections import Drawing, sections
from mgt_core.report.style import Figure
from mgt_core.store.detections import Detection
from mgt_core.store.evaluations import Evaluation

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_SECTIONS, _SHOWN_FIGURES = ("In short", "Which detector"), ("roc", "heat-map")


def frame_of(items: Iterable[Mapping[str, Any]]) -> "pd.DataFrame":
    """A metric becomes three columns: itself, and the ends of its interval."""
    import pandas as pd

    return pd.DataFrame(list(map(flat, items)))


def page(*fragments: str) -> str:
    """Jupyter would otherwise read what stands between two dollar signs as a formula."""
    return f'{fragment("style")}<div class="mgt tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


class _Item(Protocol):
    def to_json(self) -> dict[str, Any]: ...


T = TypeVar("T", bound=_Item)


class Items(list[T]):
    """A list that shows as a table."""

    failures: Mapping[str, str] = {}
    """The detectors that gave no answers, each with the reason."""

    def frame(self) -> "pd.DataFrame":
        return frame_of(item.to_json() for item in self)

    def _repr_html_(self) -> str:
        return page(fragment("failures", self.failures), self.frame().to_html(max_rows=20))


class Detections(Items[Detection]):
    def _repr_html_(self) -> str:
        return page(fragment("failures", self.failures), fragment("answers", self, {}))


@dataclass(frozen=True)
class ShownEvaluation(Evaluation):
    def results_frame(self) -> "pd.DataFrame":
        """A row for each result, with the columns of results.csv."""
        return frame_of(result.model_dump(mode="json") for result in self.results)

    def figures(self, dataset: str | None = None) -> dict[str, Figure]:
        """The report's Plotly figures by name, for this data set or else the first."""
        parts = self.by_dataset()
        blocks = (block for section in sections(parts[dataset or next(iter(parts))]) for block in section.blocks)
        return {b.name: figure for b in blocks if isinstance(b, Drawing) and (figure := b.draw()) is not None}

    def _repr_html_(self) -> str:
        chapters = chapters_of(self, silent()).items()
        shown = {name: [each for each in own if each.title in _SHOWN_SECTIONS] or own for name, own in chapters}
        return page(*(piece.html for piece in pieces(self, shown)))

    def _ipython_display_(self) -> None:
        shell = import_module("IPython.display")  # whoever calls this has it
        figures = (figure for name, figure in self.figures().items() if name in _SHOWN_FIGURES)
        shell.display(shell.HTML(self._repr_html_()), *figures)
