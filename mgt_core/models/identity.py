"""Which weights a model's name stands for, and what a method's files hold, found without loading them."""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.errors import HFValidationError, RevisionResolutionError

from mgt_core.contracts import InputError
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.store.detectors import ABOUT_WEIGHTS
from mgt_core.store.files import exists, expand, is_folder
from mgt_core.store.runs import ModelInfo, read_header

_FOLDER_REVISION, _SERVER_REVISION = "sha256:", "server:"
_MODEL_FILES = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja", ".py"}
_HUB_PROBLEMS: tuple[tuple[type | tuple[type, ...], str], ...] = (
    (errors.GatedRepoError, "It is gated: accept its terms on its page on the Hub, and run: hf auth login"),
    (errors.RevisionNotFoundError, "It has no such revision: check what follows the @."),
    (errors.RepositoryNotFoundError, "It has no model of that name: check the spelling, or run: hf auth login"),
    (
        (RevisionResolutionError, errors.OfflineModeIsEnabled, httpx2.TransportError),
        "The Hub cannot be reached: check the network and HF_HUB_OFFLINE, or use a model that is already downloaded.",
    ),
)


def resolve(name: str, dtype: str, quantization: str | None = None) -> ModelInfo:
    """Pin a folder to the digest of its files, and a Hub id (`id` or `id@revision`) to a commit.

    A Hub model that is already downloaded stays at its commit, so scores do not move when its `main` does.
    A server's model is known only by its name and address.
    """
    if is_server(name):
        from mgt_core.models.server import name_and_address

        revision = _SERVER_REVISION + digest(name.partition(":")[0], name_and_address(name)[:2])[:40]
        return ModelInfo(source=name, revision=revision, dtype="served")
    if is_folder(name):
        source, revision = str(expand(name).resolve()), _folder_revision(expand(name))
        return ModelInfo(source=source, revision=revision, dtype=dtype, quantization=quantization)
    repo, _, revision = name.partition("@")
    try:
        commit = hub_commit(repo, revision)
    except HFValidationError:
        raise InputError(
            f"The model {name!r} is neither a folder nor a Hub id: give a folder that exists, or owner/name."
        ) from None
    except (OSError, RevisionResolutionError) as error:
        problem = hub_problem(error) or f"It gave {type(error).__name__}: check the spelling and the network."
        raise InputError(
            f"The model {name!r} is not a folder, and the Hugging Face Hub did not provide it. {problem}"
        ) from error
    return ModelInfo(source=repo, revision=commit, dtype=dtype, quantization=quantization)


def hub_problem(error: BaseException | None) -> str | None:
    """The cause and the fix, if the Hub is behind this error or one that led to it."""
    while error:
        if found := next((words for kind, words in _HUB_PROBLEMS if isinstance(error, kind)), None):
            return found
        error = error.__cause__
    return None


def hub_commit(repo: str, revision: str) -> str:
    """The Hub is asked only about what has never been downloaded."""
    try:
        found = huggingface_hub.resolve_revision(repo, revision=revision or None, local_files_only=True)
    except RevisionResolutionError:
        found = huggingface_hub.resolve_revision(repo, revision=revision or None)
    return found.resolved


def hub_revision(model: ModelInfo) -> str | None:
    """The commit to download, or None for a folder or a server."""
    return None if model.revision.startswith((_FOLDER_REVISION, _SERVER_REVISION)) else model.revision


def loading_notice(model: ModelInfo, device: str) -> str:
    return f"Loading {model.source} ({model.precision}, {device})."


def pinned_name(model: ModelInfo) -> str:
    """A name that resolves to this model from any working folder."""
    return f"{model.source}@{model.revision}" if hub_revision(model) else model.source


def _folder_revision(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder} is not a model folder, as it has no config.json. Give one from save_pretrained.")
    files = (file for file in folder.iterdir() if file.suffix in _MODEL_FILES)
    return _FOLDER_REVISION + files_digest(file for file in files if not file.name.startswith((".", *ABOUT_WEIGHTS)))


def named_files(method: Plugin) -> dict[str, str]:
    """A digest of each file that one of its parameters names, such as a table of scores, or of a folder's files."""
    found = {}
    for parameter in method.parameters():
        given = getattr(method, parameter.name)
        for name in [] if parameter.role or parameter.choices else given if parameter.many and given else [given]:
            if isinstance(name, str | Path) and _is_input(name):
                files = expand(name).iterdir() if is_folder(name) else [expand(name)]
                found[str(name)] = files_digest(file for file in files if not file.name.startswith("."))
    return found


def _is_input(name: str | Path) -> bool:
    """Other words can have a folder's name by chance: mark="." is punctuation, and column=vendor no saved run."""
    if not (any(map(str.isalnum, str(name))) and exists(name)):
        return False
    is_bare = isinstance(name, str) and Path(name).name == name
    return not (is_bare and read_header(expand(name)).get("kind"))


def files_digest(files: Iterable[Path]) -> str:
    """Of their names and contents. Folders among them are passed over."""
    content = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        state = file.stat()
        content.update(os.fsencode(file.name) + _file_digest(file.resolve(), state.st_size, state.st_ctime_ns))
    return content.hexdigest()[:40]


@functools.lru_cache(maxsize=1024)
def _file_digest(file: Path, size: int, changed: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
