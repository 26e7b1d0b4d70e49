"""Uploading the app as a Hugging Face Space. It sends the package's own files, and nothing else from the disk."""

import shutil
import tempfile
from importlib import metadata, resources
from pathlib import Path

import httpx2
import huggingface_hub
import yaml
from huggingface_hub.errors import HFValidationError

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.data.dataset import EXAMPLE_FILE

ZERO_GPU = "zero-a10g"
"""The Hub's name for ZeroGPU, whatever the GPU now is."""
_ZERO_GPU_TORCH = "torch==2.8.0"
"""ZeroGPU runs only some versions. This one is among them, and is the oldest that we test."""
_SOURCES = ("**/*.py", "**/*.html", "**/*.css", "words/*.txt", "store/fitted/**/*")
_APP = 'from mgt_core.cli import main\n\nmain(["app"])\n'
_ADVICE = {
    401: "Log in first, with a token that may write: hf auth login",
    402: "Your plan does not include that hardware. A free account gets only ZeroGPU, for two Spaces.",
    403: "Check that your token may write to that owner, and that your plan includes that hardware.",
}


def write_space(folder: Path, hardware: str) -> None:
    """Lay out the Space's files, with the package as it is when installed."""
    package = Path(mgt_core.__file__).parent
    parts = {name: Path(str(resources.files(f"mgt_core.{name}"))) for name in ("detectors", "attacks", "examples")}
    examples = parts.pop("examples")
    files = {Path("examples", name): examples / name for name in ("__init__.py", EXAMPLE_FILE)}
    for place, root in (("", package), *parts.items()):
        found = (file for pattern in _SOURCES for file in root.glob(pattern) if file.is_file())
        files |= {place / file.relative_to(root): file for file in found}
    for name, file in files.items():
        (copy := folder / "mgt_core" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    needs = [line for line in metadata.requires("mgt-core") or () if "extra ==" not in line]
    if hardware == ZERO_GPU:
        needs = [*(line for line in needs if not line.startswith("torch")), _ZERO_GPU_TORCH, "spaces"]
    settings = {"title": "MGT Lab", "emoji": "🔎", "sdk": "gradio", "sdk_version": metadata.version("gradio")}
    settings |= {"python_version": "3.12", "app_file": "app.py"}
    about = f"MGT Lab {mgt_core.__version__} detects machine-generated text, and judges its detectors."
    card = f"---\n{yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)}---\n\n{about}\n"
    for file_name, text in {"README.md": card, "requirements.txt": "\n".join([*needs, ""]), "app.py": _APP}.items():
        (folder / file_name).write_text(text, encoding="utf-8")


def upload_space(name: str, hardware: str, private: bool) -> str:
    """Create or update the Space `owner/name`, and give its address. An existing one keeps its settings."""
    hub = huggingface_hub.HfApi()
    try:
        asked = huggingface_hub.SpaceHardware(hardware)
    except ValueError:
        known = ", ".join(each.value for each in huggingface_hub.SpaceHardware)
        raise InputError(f"The Hub has no hardware {hardware!r}. Choose from: {known}.") from None
    with tempfile.TemporaryDirectory() as folder:
        write_space(Path(folder), hardware)
        try:
            space = hub.create_repo(
                name, repo_type="space", space_sdk="gradio", space_hardware=asked, private=private, exist_ok=True
            )
            hub.upload_folder(
                repo_id=space.repo_id, repo_type="space", folder_path=folder, delete_patterns="mgt_core/*"
            )
        except HFValidationError:
            raise InputError(f"{name!r} cannot name a Space: give OWNER/NAME.") from None
        except (OSError, httpx2.HTTPError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 0)
            advice = _ADVICE.get(status, "Check the network, and that you are logged in: hf auth login")
            raise InputError(f"The Hub did not take the Space ({status or type(error).__name__}). {advice}") from error
    return str(space)
