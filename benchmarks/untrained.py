"""Models with the shapes of real ones and random weights, so that nothing is downloaded.

That leaves their speed as it is, and their scores without meaning.
"""

import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from mgt_core.models.loading import quietly

_VOCABULARY = 50257


def _neo(width: int, layers: int, heads: int) -> Any:
    sizes = {"hidden_size": width, "num_layers": layers, "num_heads": heads}
    return transformers.GPTNeoConfig.from_dict(sizes | {"attention_types": [[["global", "local"], layers // 2]]})


CAUSAL = {"125M": _neo(768, 12, 12), "2.7B": _neo(2560, 32, 20)}
ROBERTA = transformers.RobertaConfig.from_dict({"vocab_size": _VOCABULARY, "max_position_embeddings": 514})


def save(folder: Path, config: Any, corpus: list[str], device: str) -> str:
    """Write the model, with a tokenizer that is learnt from the corpus and filled up to GPT-2's size."""
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator(corpus, min_frequency=1, special_tokens=["<s>", "<pad>"], show_progress=False)
    layout = json.loads(core.to_str())
    known = layout["model"]["vocab"]
    known |= {f"unused{number}": number for number in range(len(known), _VOCABULARY)}
    filled = tokenizers.Tokenizer.from_str(json.dumps(layout))
    auto: Any = transformers.AutoModelForMaskedLM if config is ROBERTA else transformers.AutoModelForCausalLM
    with quietly(), torch.device(device):
        auto.from_config(config).save_pretrained(folder)
        transformers.PreTrainedTokenizerFast(tokenizer_object=filled, pad_token="<pad>").save_pretrained(folder)
    return str(folder)
