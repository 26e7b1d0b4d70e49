"""The built-in detectors, one method or family a file. Importing a file registers its detectors.

They import only `mgt_core.contracts`, as any outside plug-in can. The networks in `trained` need torch, so each is
imported only when its recipe trains or scores.
"""

from . import external, watermarks
from .trained import (
    adadetectgpt,
    attribution,
    ensemble,
    language_experts,
    ngrams,
    recipes,
    repreguard,
    tuned_scorers,
    windows,
)
from .zero_shot import binoculars, likelihood, perturbation, regeneration, stylometric, surprisal
