"""The trained detectors that come with the package. Each is an ordinary folder, but they share one `seen.txt`."""

from pathlib import Path

SHIPPED_PREFIX = "shipped:"
SHIPPED = Path(__file__).parent / "fitted"


def shipped_folders() -> dict[str, Path]:
    return {summary.parent.name: summary.parent for summary in sorted(SHIPPED.glob("*/summary.json"))}
