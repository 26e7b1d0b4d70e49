"""The points of a sweep, and the checks that their labels stand for real differences."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from mgt_core.building import prompts
from mgt_core.contracts import InputError, Written
from mgt_core.data.columns import GENERATION_COLUMNS
from mgt_core.engine.generate.requests import Generator, Sampling

# Two settings can lead to the same text by chance, but hardly for this many prompts and no other.
_ALIKE_TEXTS = 3


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of writing a partner: a point of the sweep."""

    generator: Generator
    mode: str
    template: str
    sampling: Sampling
    max_words: int
    seed: int
    label: str
    share: float | None
    """The mean share of a mixed text that the generator writes."""
    degree: str | None
    """The strength of an edit."""
    style: str
    columns: Mapping[str, Any]
    """Its values of those sampling settings and styles that the sweep varies. Reports are sliced by them."""

    @property
    def task(self) -> str:
        """The mode, with the setting that only it has."""
        detail = self.share or self.degree or prompts.STYLES[self.style]
        return f"{self.mode} {detail}" if detail else self.mode


def sweep(axes: Mapping[str, Sequence[Any]], template: str | None) -> list[Variant]:
    """Every combination of the swept options' values. In a label, a setting left to the server reads "default"."""
    variants = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        generator, mode, seed = point["generator"], point["mode"], point["generation_seed"]
        sampling = Sampling(point["temperature"], point["top_p"], point["top_k"], point["repetition_penalty"])
        shown = point | {"generator": generator.name} | dict.fromkeys(asdict(sampling), "default")
        shown |= generator.applied(sampling)
        label = ",".join(f"{name}={shown[name]}" for name in axes if len(axes[name]) > 1)
        wording = prompts.TEMPLATES.get(mode) or template or ""
        share, degree = point["share"], point["degree"]
        columns = {column: shown[name] for name, column in GENERATION_COLUMNS.items() if len(axes[name]) > 1}
        details = point["max_words"], seed, label, share, degree, point["style"], columns
        variants.append(Variant(generator, mode, wording, sampling, *details))
    for generator in axes["generator"]:
        _check_applied(generator, variants, None)
    return variants


def check_replies(variants: Sequence[Variant], by_text: Sequence[Mapping[Variant, Written]]) -> None:
    """Stop a sweep if the first replies to each human text show that its settings make no difference."""
    for generator, reply in {variant.generator: r for text in by_text for variant, r in text.items()}.items():
        _check_applied(generator, variants, reply)
    for one, other in itertools.combinations(variants, 2):
        greedy = one.sampling.is_greedy and other.sampling.is_greedy
        should_differ = (one.sampling, one.seed) != (other.sampling, other.seed) and not greedy
        # Two settings may well agree on an edit, which has few right answers.
        if one.generator is other.generator and one.task == other.task and should_differ and not one.degree:
            served = (text for text in by_text if one in text and other in text and "server" in text[one].settings)
            pairs = {(text[one].text, text[other].text) for text in served}
            if len(pairs) >= _ALIKE_TEXTS and all(first == second for first, second in pairs):
                raise InputError(
                    f"{one.generator.name} wrote the same {len(pairs)} texts for {one.label} as for {other.label}, so "
                    "those settings make no difference on this server. Give one of them, or have the server sample."
                )


def _check_applied(generator: Generator, variants: Sequence[Variant], reply: Written | None) -> None:
    first = variants[0].sampling
    for name in asdict(first):
        values = {getattr(variant.sampling, name) for variant in variants}
        if len({str(generator.applied(replace(first, **{name: value}), reply)) for value in values}) < len(values):
            raise InputError(
                f"A sweep over {name} would give different labels to texts that {generator.name} writes in the same "
                f"way, as its server ignores or caps {name}, or extra_body replaces it. Give {name} one value."
            )
