from typing import Annotated, Any

import typer

from mgt_core.cli.options import JsonFlag, PluginFiles
from mgt_core.cli.output import reporting, say, say_json
from mgt_core.contracts import registry
from mgt_core.contracts.plugins import Plugin


def command(
    kind: registry.Kind,
    as_json: JsonFlag = False,
    plugin: PluginFiles = None,
    run_models: Annotated[
        bool, typer.Option("--run-models", help="Also give examples of the attacks that need a model.")
    ] = False,
) -> None:
    """List the detectors, attacks, readers or analyses, with their parameters."""
    registry.load_files(plugin or ())
    items = [_describe(each) for each in registry.available(kind).values()]
    if kind == "attacks":
        from mgt_core.workflows.attack_examples import example_of

        with reporting() as monitor:
            for item in items:
                item["example"] = example_of(registry.find(kind, item["name"]), {}, monitor if run_models else None)
    for entry, problem in registry.broken().items():
        typer.echo(f"Warning: the plug-in {entry} failed to load: {problem}", err=True)
    if as_json:
        say_json(items)
        return
    for item in items:
        facts = [item["cost"], item["paper"], *(f"@{group}" for group in item["groups"])]
        say(f"{item['name']}  ({'; '.join(filter(None, facts))})\n    {item['description']}")
        if example := item.get("example"):
            from mgt_core.report.changes import mark_changes

            say("    Example: " + "".join(text for text, _ in mark_changes(*example.values())[1]).replace("\n", ""))
        for parameter in item["parameters"]:
            say(f"    {parameter['name']}={parameter['default']}  {parameter['help']}")
        for name, preset in item["presets"].items():
            values = ",".join(f"{key}={value}" for key, value in preset["values"].items())
            say(f"    preset={name}  {values} ({preset['note']})")
        say("")


def _describe(plugin: type[Plugin]) -> dict[str, Any]:
    from mgt_core.models.downloads import preset_note

    defaults = plugin.model_construct().model_dump(mode="json")
    return {
        "name": plugin.name,
        "version": plugin.version,
        "description": plugin.description(),
        "paper": plugin.paper,
        "cost": plugin.cost,
        "groups": list(plugin.groups),
        "presets": {name: {"values": each, "note": preset_note(plugin, name)} for name, each in plugin.presets.items()},
        "parameters": [
            {
                "name": p.name,
                "default": defaults.get(p.name),
                "choices": p.choices,
                "help": " ".join(p.help.split()),
            }
            for p in plugin.parameters()
        ],
    }
