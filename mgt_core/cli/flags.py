"""A command's flags, derived from its verb's config so that each option is stated once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from mgt_core.contracts.settings import Parameter, Settings
from mgt_core.data.options import ReadOptions
from mgt_core.workflows.options import flags_of

Command = Callable[..., None]
_VALUE_NAMES = {"-d": "SPEC", "-a": "SPEC", "--plugin": "FILE"}


def _option(parameter: Parameter) -> inspect.Parameter:
    flags = flags_of(parameter.name)
    defaults = (parameter.default or ()) if parameter.many else (parameter.default,)
    shown = ", ".join(str(value) for value in defaults if value is not None and value is not False)
    option = typer.Option(
        *flags,
        help=" ".join(parameter.help.split()) + (f" Default: {shown}." if shown else ""),
        metavar="|".join(parameter.choices) or _VALUE_NAMES.get(flags[0]),
    )
    # A repeated -d is gathered even where one is wanted, as the last would otherwise win in silence.
    # Repeated values stay text, so that each may be a list such as [0.7,1.0].
    kind: Any = list[str] if parameter.many or parameter.name == "detector" else parameter.type
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if parameter.required else None,
        annotation=Annotated[kind | None, option],
    )


def options_of(config: type[Settings]) -> Callable[[Command], Command]:
    """Give a command an option for each field. Its `**options` receives those that the user gave."""

    def decorate(command: Command) -> Command:
        declared = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        # Fields of the verb itself come before those that it inherits, and those about reading come last.
        first, last = inspect.get_annotations(config), ReadOptions.model_fields
        fields = sorted(config.parameters(), key=lambda p: (p.name not in first, p.name in last))
        signature = inspect.Signature([*declared, *map(_option, fields)])

        @functools.wraps(command)
        def run(**values: Any) -> None:
            command(**{k: v for k, v in values.items() if k not in config.model_fields or v not in (None, [])})

        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {name: option.annotation for name, option in signature.parameters.items()}
        return run

    return decorate
