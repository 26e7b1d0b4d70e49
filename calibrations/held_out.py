"""The ensemble on each domain and generator that it was not fitted on: python -m calibrations.held_out DATA

Each row is an ensemble that was fitted without that domain or generator, on a CPU. The other two detectors read the
same texts with the same two models. The cells are AUROCs, with 95% intervals.

| Held out | Human / machine | Ensemble | Binoculars | Fast-DetectGPT | Ensemble's TPR at 1% FPR |
|---|---|---|---|---|---|
| abstracts | 100 / 100 | 0.919 (0.88 to 0.95) | 0.534 | 0.534 | 0.61 (0.48 to 0.72) |
| encyclopedia | 50 / 50 | 0.875 (0.80 to 0.94) | 0.887 | 0.898 | n/a |
| forum answers | 100 / 100 | 0.989 (0.98 to 1.00) | 0.655 | 0.647 | 0.89 (0.66 to 0.96) |
| medical answers | 70 / 150 | 0.947 (0.92 to 0.97) | 0.917 | 0.917 | n/a |
| news | 250 / 250 | 0.962 (0.95 to 0.98) | 0.937 | 0.930 | 0.80 (0.69 to 0.85) |
| peer reviews | 100 / 100 | 0.974 (0.95 to 0.99) | 0.657 | 0.638 | 0.82 (0.12 to 0.91) |
| student essays | 100 / 100 | 0.974 (0.95 to 0.99) | 0.060 | 0.060 | 0.70 (0.38 to 0.79) |
| **mean of the domains** | | **0.949** | **0.664** | **0.661** | |
| all domains, at one threshold | 770 / 850 | 0.927 (0.92 to 0.94) | 0.705 | 0.686 | 0.58 (0.50 to 0.63) |
| Qwen3-4B | 300 / 150 | 0.968 (0.95 to 0.98) | 0.563 | 0.557 | 0.68 (0.44 to 0.79) |
| claude-3-opus | 320 / 100 | 0.992 (0.98 to 1.00) | 0.953 | 0.912 | 0.89 (0.81 to 0.95) |
| gemini-1.5-pro | 320 / 100 | 0.956 (0.93 to 0.98) | 0.822 | 0.761 | 0.76 (0.66 to 0.85) |
| gpt-3.5-turbo | 350 / 100 | 0.998 (1.00 to 1.00) | 0.546 | 0.545 | 0.94 (0.87 to 1.00) |
| gpt-4 | 320 / 100 | 0.990 (0.98 to 1.00) | 0.922 | 0.871 | 0.90 (0.82 to 0.96) |
| gpt2-xl | 300 / 100 | 0.836 (0.79 to 0.88) | 0.883 | 0.884 | 0.20 (0.02 to 0.35) |
| gpt-4o-mini | 300 / 150 | 0.968 (0.95 to 0.98) | 0.666 | 0.653 | 0.67 (0.47 to 0.76) |
| text-davinci-003 | 100 / 50 | 0.998 (0.99 to 1.00) | 0.013 | 0.013 | 0.98 (0.89 to 1.00) |
| **mean of the generators** | | **0.963** | **0.671** | **0.650** | |

The design was chosen on these results, so they flatter it. The texts have up to 200 words, and none is attacked or
edited. Both rivals are inverted on the student essays. Without that row they have 0.76, against the ensemble's 0.95.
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
