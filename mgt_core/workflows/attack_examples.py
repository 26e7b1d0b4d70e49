"""Live examples of attacks, made by the attack itself."""

import random
from typing import Any

from mgt_core.contracts import Monitor, Refusal, TextAttack
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.specs import format_spec
from mgt_core.workflows.attack import try_attacks

# A language model wrote it.
SAMPLE_TEXT = (
    "The committee believes that the new program will significantly improve 40 local schools. Because several "
    "important problems remain, the government has decided to provide 250 additional teachers. Parents who "
    "criticized the original plan now recognize its benefits."
)


def example_of(plugin: type[Plugin], values: dict[str, Any], monitor: Monitor | None = None) -> dict[str, str] | None:
    """The sample before and after. An attack that needs a model is run only if there is a monitor for it."""
    if any(parameter.required and parameter.name not in values for parameter in plugin.parameters()):
        return None
    if issubclass(plugin, TextAttack):
        try:
            after = plugin.create(plugin.name, **values).apply(SAMPLE_TEXT, random.Random(0))
        except Refusal:
            return None
    elif monitor:
        after = try_attacks(SAMPLE_TEXT, attacks=format_spec(plugin.name, values), monitor=monitor)[0].text
    else:
        return None
    return {"before": SAMPLE_TEXT, "after": after} if after else None
