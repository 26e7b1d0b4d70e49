"""Brings a stored run's summary from an earlier format to the present one. The stored files stay as they are."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Header = dict[str, Any]


def migrate(header: Header, folder: Path, target: int) -> Header:
    """A format that only adds fields with defaults needs no step."""
    for stored in range(header["format"], target):
        if step := _STEPS.get(stored):
            step(header, folder)
    return header | {"format": target}


def _from_format_1(header: Header, folder: Path) -> None:
    if not (fit := header.get("fit")):
        return
    if fit["name"] == "ensemble":  # it always read its texts through the defence, which had one version
        members = json.loads((folder / "weights/members.json").read_bytes())["members"]
        fit |= {"defence_version": 1, "member_versions": {each["name"]: each["version"] for each in members}}
    if scope := fit.get("scope"):
        _narrow_kinds(scope)


def _narrow_kinds(scope: Header) -> None:
    """Format 1 listed every kind that 2% of the texts had, without counts. Only a lone language surely had enough."""
    languages = [kind for kind in scope["kinds"] if kind not in ("code or tables", "repetition")]
    if len(scope["kinds"]) > 1:
        kept = languages if len(languages) == 1 else []
        why = "this detector's folder does not say whether it was calibrated on enough such texts: train it again"
        scope |= {"kinds": kept, "refused_kinds": {kind: why for kind in scope["kinds"] if kind not in kept}}


_STEPS: dict[int, Callable[[Header, Path], None]] = {1: _from_format_1}
"""Each changes a summary of that format into one of the next."""
