"""The ensemble on each domain and generator that it was not fitted on: python -m calibrations.held_out DATA

It prints the table in docs/ensemble.md. The other two detectors read the same texts with the same two models.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from mgt_core.detectors.trained.ensemble import Examples, fit_stack  # type: ignore[import-not-found]

from calibrations import corpus
from mgt_core.contracts import Calibration, Detector, Metric, Monitor, Record, specs
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.scoring import score_with
from mgt_core.stats.calibration import calibrate
from mgt_core.stats.intervals import Flags, Floats
from mgt_core.stats.metrics import ranking_metrics
from mgt_core.text.normalise import passages

_RIVALS = (
    "binoculars",
    "fast-detectgpt:model=HuggingFaceTB/SmolLM2-135M-Instruct,reference=HuggingFaceTB/SmolLM2-135M",
)
_FOLDS = 3


def _detectors(*given: str) -> list[Detector]:
    return [each for spec in given for _, each in specs.parse("detectors", spec) if isinstance(each, Detector)]


def _examples(records: Sequence[Record], engine: LocalEngine) -> Examples:
    recipe: Any = specs.parse("detectors", f"ensemble:sample={corpus.SAMPLE}")[0][1]
    examples: Examples = recipe.examples(records, _detectors(*recipe.members), engine)
    return examples


def _margins(examples: Examples, fitted_on: Flags, tested: Flags) -> Floats:
    """NaN where a text is not tested."""
    margins, own = np.full(len(tested), np.nan), examples.take(tested)
    margins[tested] = fit_stack(examples.take(fitted_on)).margins(own.features, own.phrases)
    return margins


def by_domain(examples: Examples) -> Iterator[Floats]:
    for inside in (examples.domains == domain for domain in np.unique(examples.domains)):
        yield _margins(examples, ~inside, inside & examples.measured)


def by_generator(examples: Examples) -> Iterator[Floats]:
    """Against the humans of its domains. No stack sees the generator, or the family of a text that it scores."""
    for generator in np.unique(examples.generators[examples.labels]):
        own = examples.labels & (examples.generators == generator)
        tested = examples.measured & (own | (~examples.labels & np.isin(examples.domains, examples.domains[own])))
        folds = [examples.families % _FOLDS == fold for fold in range(_FOLDS)]
        yield np.fmax.reduce([_margins(examples, ~own & ~fold, tested & fold) for fold in folds])


def calibration_for_new_domains(records: Sequence[Record]) -> Calibration:
    """Visitors bring kinds of text that the stack never saw, whose humans score higher than those of its own kinds."""
    examples = _examples([record for record in records if record.split == "train"], LocalEngine(Monitor()))
    margins = np.fmax.reduce(list(by_domain(examples)))
    return calibrate(examples.labels[examples.measured], margins[examples.measured, None])


def _row(name: str, margins: Floats, examples: Examples, rivals: list[Floats]) -> list[float]:
    used = ~np.isnan(margins)
    labels = examples.labels[used]
    found = [ranking_metrics(labels, own[used], examples.families[used], 0) for own in (margins, *rivals)]

    def shown(metric: Metric, digits: int) -> str:
        return "n/a" if metric.reason else "{:.{n}f} ({:.2f}–{:.2f})".format(*vars(metric).values(), n=digits)

    others = (f"{each['auroc'].value:.3f}" for each in found[1:])
    cells = [name, f"{(~labels).sum()} / {labels.sum()}", shown(found[0]["auroc"], 3), *others]
    print(f"| {' | '.join(cells)} | {shown(found[0]['tpr@0.01'], 2)} |", flush=True)
    return [each["auroc"].value or 0.0 for each in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    records = [record for record in corpus.paired(parser.parse_args().data) if record.split == "train"]
    engine = LocalEngine(Monitor())
    examples = _examples(records, engine)
    texts = np.array([part for record in records for part in passages(record.text)], object)
    measured = list(texts[examples.measured])
    found = score_with(_detectors(*_RIVALS), measured, engine, "Scoring")
    scored = [dict(zip(measured, own, strict=True)) for own in found]
    rivals = [np.array([own[text].value if text in own else np.nan for text in texts], float) for own in scored]

    print("| Held out | Human / machine | Ensemble | Binoculars | Fast-DetectGPT | Ensemble's TPR at 1% FPR |")
    print("|---|---|---|---|---|---|")
    domains, generators = (sorted({getattr(r, key) for r in records} - {None}) for key in ("source", "model"))
    for kind, names, held in (("domains", domains, by_domain), ("generators", generators, by_generator)):
        margins = list(held(examples))
        rows = [_row(name, own, examples, rivals) for name, own in zip(names, margins, strict=True)]
        means = " | ".join(f"**{fmean(column):.3f}**" for column in zip(*rows, strict=True))
        print(f"| **mean of the {kind}** | | {means} | |")
        if kind == "domains":
            _row("all domains, at one threshold", np.fmax.reduce(margins), examples, rivals)


if __name__ == "__main__":
    main()
