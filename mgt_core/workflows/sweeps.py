"""The ways in which a build writes partners, and the check that those with different labels really differ."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from mgt_core.contracts import InputError
from mgt_core.data import prompts
from mgt_core.models.writing import Sampling, Writer
from mgt_core.store.builds import Reply
from mgt_core.workflows.config import BuildConfig

# Two settings can lead to the same text by chance, but hardly for this many prompts and no other.
_ALIKE_TEXTS = 3


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of writing a partner: a point of the sweep."""

    writer: Writer
    mode: str
    template: str
    sampling: Sampling
    max_words: int
    seed: int
    label: str


def variants(config: BuildConfig, writers: Sequence[Writer]) -> list[Variant]:
    """Every combination of the swept values. In a label, a setting that is left to the server reads "default"."""
    axes: dict[str, Sequence[Any]] = {name: getattr(config, name) for name in BuildConfig.swept} | {
        "generator": writers
    }
    axes |= {"mode": config.modes, "generation_seed": config.generation_seed or (config.seed,)}
    result = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        writer = point["generator"]
        sampling = Sampling(point["temperature"], point["top_p"], point["top_k"], point["repetition_penalty"])
        shown = point | {"generator": writer.name} | dict.fromkeys(asdict(sampling), "default")
        shown |= writer.applied(sampling)
        result.append(
            Variant(
                writer,
                point["mode"],
                prompts.TEMPLATES.get(point["mode"]) or config.template or "",
                sampling,
                point["max_words"],
                point["generation_seed"],
                ",".join(f"{name}={shown[name]}" for name in axes if len(axes[name]) > 1),
            )
        )
    for writer in writers:
        _check_applied(writer, result, None)
    return result


def check_replies(ways: Sequence[Variant], replies: Sequence[Mapping[Variant, Reply]]) -> None:
    """Stop a sweep that the first replies show to be in vain. They come as one mapping for each human text."""
    for writer, reply in {way.writer: reply for own in replies for way, reply in own.items()}.items():
        _check_applied(writer, ways, reply)
    for one, other in itertools.combinations(ways, 2):
        greedy = one.sampling.is_greedy and other.sampling.is_greedy
        should_differ = (one.sampling, one.seed) != (other.sampling, other.seed) and not greedy
        if one.writer is other.writer and one.mode == other.mode and should_differ:
            served = (own for own in replies if one in own and other in own and "server" in own[one].settings)
            pairs = {(own[one].text, own[other].text) for own in served}
            if len(pairs) >= _ALIKE_TEXTS and all(first == second for first, second in pairs):
                raise InputError(
                    f"{one.writer.name} wrote the same {len(pairs)} texts for {one.label} as for {other.label}, so "
                    "those settings make no difference on this server. Give one of them, or have the server sample."
                )


def _check_applied(writer: Writer, ways: Sequence[Variant], reply: Reply | None) -> None:
    first = ways[0].sampling
    for name in asdict(first):
        values = {getattr(way.sampling, name) for way in ways}
        if len({str(writer.applied(replace(first, **{name: value}), reply)) for value in values}) < len(values):
            raise InputError(
                f"A sweep over {name} would give different labels to texts that {writer.name} writes in the same way, "
                f"as its server ignores or caps {name}, or extra_body replaces it. Give {name} one value."
            )
