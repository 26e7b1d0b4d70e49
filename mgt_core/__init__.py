"""MGT Lab: build data, attack it, and train and judge detectors of machine-generated text.

The public interface is the names in `__all__` here and in `mgt_core.contracts`. They load on first use, so
importing the package touches no model, no network and no heavy library.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mgt_core.data.loading import load_data
    from mgt_core.ui.app import create_app
    from mgt_core.workflows.attack import attack
    from mgt_core.workflows.build import build
    from mgt_core.workflows.certify import certify
    from mgt_core.workflows.compare import compare
    from mgt_core.workflows.detect import detect
    from mgt_core.workflows.evaluate import evaluate
    from mgt_core.workflows.score import score
    from mgt_core.workflows.train import train

__version__ = "0.1.0"
__all__ = ["attack", "build", "certify", "compare", "create_app", "detect", "evaluate", "load_data", "score", "train"]

_here = Path(__file__).parent
if not (_here / "detectors").is_dir():
    # In a checkout, detectors/, attacks/ and examples/ lie beside the package instead of inside it.
    __path__.append(str(_here.parent))


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mgt_core' has no attribute {name!r}")
    module = {"load_data": "data.loading", "create_app": "ui.app"}.get(name, f"workflows.{name}")
    return getattr(import_module(f"mgt_core.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
