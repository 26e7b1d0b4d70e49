"""Writes docs/reference from the code's own docstrings, options and registry: python -m docs.generate"""

from pathlib import Path

from docs.generate import cli, methods, python, topics

FOLDER = Path(__file__).parents[1] / "reference"
_NOTICE = "<!-- python -m docs.generate writes this page from the code. Edit the docstrings, not the page. -->"
_PAGES = {
    "cli.md": cli.page,
    "python.md": python.page,
    "detectors.md": methods.detectors,
    "attacks.md": methods.attacks,
    "rules.md": topics.rules,
    "formats.md": topics.formats,
    "shipped.md": topics.shipped,
}


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    return {name: "\n\n".join([_NOTICE, *filter(None, blocks())]) + "\n" for name, blocks in _PAGES.items()}
