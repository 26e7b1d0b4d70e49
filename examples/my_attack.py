from random import Random

from mgt_core.contracts import TextAttack, register


@register("drop-commas")
class DropCommas(TextAttack):
    """Removes about half of the commas."""

    def apply(self, text: str, rng: Random) -> str:
        return "".join(character for character in text if character != "," or rng.random() < 0.5)
