"""The `mgt` command: `commands` turns a verb's options into a call of the library, and `output` prints the result."""

from mgt_core.cli.commands import main, make_cli

__all__ = ["main", "make_cli"]
