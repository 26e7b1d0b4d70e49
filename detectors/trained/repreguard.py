"""RepreGuard: a direction in each layer of a language model, along which machine text differs from human text."""

import hashlib
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field

from mgt_core.contracts import (
    DEFAULT_MODEL,
    CausalModel,
    Detector,
    Engine,
    HiddenStates,
    InputError,
    Record,
    Refusal,
    Score,
    TrainableDetector,
    derive_seed,
    register,
)

from ._pairs import facts_of, pairs_of

Floats = NDArray[np.float32]
_FIRST_LAYER = 2
"""The embeddings count as layer 0."""
_FILE, _AT_ONCE, _FEWEST_PAIRS = "directions.safetensors", 16, 2


def fit_directions(gaps: Floats, rng: random.Random) -> tuple[Floats, Floats]:
    """Each layer's centre and direction. `gaps` holds machine minus human, by pair, layer and dimension."""
    # Half of the pairs are turned round. Otherwise the centring would remove the very gap that is sought.
    signs = np.array(rng.sample([(-1) ** n for n in range(len(gaps))], len(gaps)), np.float32)
    centres, directions = [], []
    for layer in gaps.swapaxes(0, 1):
        turned = layer * signs[:, None]
        centres.append(turned.mean(0))
        direction = np.linalg.svd(turned - centres[-1], full_matrices=False)[2][0]
        leads = layer @ direction
        votes = np.sign(leads).sum() or leads.sum()
        directions.append(-direction if votes < 0 else direction)
    return np.array(centres), np.array(directions)


class Projection(Detector):
    """Scores with the fitted directions."""

    name = "repreguard"

    model: CausalModel
    max_tokens: int
    digest: str
    _arrays: Any = None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.digest)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        found = engine.hidden_states(self.model, texts, self.max_tokens)
        return [self.score_from(self._lead, states, getattr(states, "share_read", 1.0)) for states in found]

    def _lead(self, states: HiddenStates) -> float:
        centred = states.mean[_FIRST_LAYER:] - self._arrays["centres"]
        return float((centred * self._arrays["directions"]).sum(1, dtype=np.float64).mean())


@register("repreguard")
class RepreGuard(TrainableDetector):
    """Looks inside a language model as it reads a text. From pairs of texts, it learns how machine text shows there.

    The raw value is how far the text's hidden states lie along directions that it fits to the pairs. Machine text is
    higher.

    Exactly half of the pairs are subtracted the other way round, where the authors toss a coin. A text's end has at
    least one token, and is counted without padding. Texts without a partner are paired at random.
    """

    paper = "Chen et al., TACL 2025, arXiv:2508.13152"
    cost = "one forward pass of its own, without the output layer"
    presets = {"paper": {"model": "meta-llama/Llama-3.1-8B"}}

    model: CausalModel = DEFAULT_MODEL
    """The language model whose hidden states are read. It needs two layers or more."""
    pairs: int = Field(512, ge=_FEWEST_PAIRS)
    """The most pairs to fit on."""
    tail: float = Field(0.1, gt=0, le=1)
    """The share of each text, at its end, that the directions are fitted on. Scoring reads all of it."""
    max_tokens: int = Field(1024, ge=8)
    """Texts are cut after this many tokens, or at the model's own limit. Results give the share read."""

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        pairs, gaps = pairs_of(train, engine.seed)[: self.pairs], []
        for start in range(0, len(pairs), _AT_ONCE):
            texts = [record.text for pair in pairs[start : start + _AT_ONCE] for record in (pair.human, pair.machine)]
            states = engine.hidden_states(self.model, texts, self.max_tokens, self.tail)
            for human, machine in zip(states[::2], states[1::2], strict=True):
                if not (isinstance(human, Refusal) or isinstance(machine, Refusal)):
                    gaps.append((machine.tail - human.tail)[_FIRST_LAYER:])
            engine.monitor.progress("Reading hidden states", start + len(texts) // 2, len(pairs))
        if len(gaps) < _FEWEST_PAIRS or not len(gaps[0]):
            raise InputError(
                f"repreguard needs a model with two layers or more that can read {_FEWEST_PAIRS} pairs of texts, "
                f"and {self.model} is none: choose another model."
            )
        centres, directions = fit_directions(np.array(gaps), random.Random(derive_seed("repreguard", engine.seed)))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_bytes(safetensors.numpy.save({"centres": centres, "directions": directions}))
        return facts_of(pairs)

    def load(self, folder: Path) -> Detector:
        try:
            arrays = safetensors.numpy.load(content := (folder / _FILE).read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read {folder / _FILE}: copy the whole detector folder.") from error
        detector = Projection(model=self.model, max_tokens=self.max_tokens, digest=hashlib.sha256(content).hexdigest())
        detector._arrays = arrays
        return detector
