"""Writes docs/catalogue.md from the registry: python -m docs.make_catalogue"""

from pathlib import Path

from mgt_core.contracts import registry
from mgt_core.contracts.plugins import Plugin

PAGE = Path(__file__).with_name("catalogue.md")
_OPENING = """# All detectors and attacks

`python -m docs.make_catalogue` writes this page from the registry. `mgt list` adds every parameter.
Formulas, and departures from the papers, are under [zero-shot](methods.md), [trained](training.md) and
[ready-made](outside.md) detectors, and under [attacks](attacks.md).
"""


def _row(plugin: type[Plugin]) -> str:
    defaults = plugin.model_construct().model_dump(mode="json")
    models = dict.fromkeys(defaults.get(parameter.name) for parameter in plugin.parameters() if parameter.role)
    cells = [f"`{plugin.name}`", plugin.description(), ", ".join(f"`{m}`" for m in models if m), plugin.paper]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def catalogue() -> str:
    lines = [_OPENING]
    kinds: tuple[registry.Kind, ...] = ("detectors", "attacks")
    for kind in kinds:
        plugins = registry.available(kind)
        lines += [f"## {kind.title()}\n", "| Name | What it does | Default models | Source |", "|---|---|---|---|"]
        lines += [*(_row(plugins[name]) for name in sorted(plugins)), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(catalogue(), encoding="utf-8")
