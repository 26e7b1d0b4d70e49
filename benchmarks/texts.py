"""Real prose of an exact length, cut from the bundled example."""

from mgt_core.contracts import DEFAULT_MODEL
from mgt_core.data.dataset import load_example
from mgt_core.models.hub import resolve
from mgt_core.models.loading import load_tokenizer


def prose(count: int, tokens: int) -> list[str]:
    """Different stretches of the example's texts, run together. They overlap if there are many."""
    tokenizer = load_tokenizer(resolve(DEFAULT_MODEL, "float32"))
    [ids] = tokenizer.encode([" ".join(record.text for record in load_example())])
    step = (len(ids) - tokens) // count
    return [tokenizer.decode(ids[n * step : n * step + tokens]) for n in range(count)]
