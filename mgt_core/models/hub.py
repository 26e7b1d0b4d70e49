"""Which weights a model's name stands for, and their download from the Hub. No model is loaded here."""

import functools
import hashlib
import os
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError, RevisionResolutionError
from huggingface_hub.utils.tqdm import tqdm

from mgt_core.contracts import InputError, Message, Monitor
from mgt_core.contracts.digests import digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.models.servers import name_and_address
from mgt_core.store.detectors import ABOUT_WEIGHTS
from mgt_core.store.files import exists, expand, is_folder
from mgt_core.store.runs import SUMMARY, ModelInfo, read_header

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

# The presets' models, whose sizes are shown without asking the Hub.
_GIGABYTES = {
    "EleutherAI/gpt-j-6b": 24.2,
    "EleutherAI/gpt-neo-2.7B": 10.7,
    "EleutherAI/gpt-neox-20b": 41.3,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 0.7,
    "FacebookAI/roberta-base": 0.5,
    "allenai/longformer-base-4096": 0.6,
    "distilbert/distilroberta-base": 0.3,
    "dslim/distilbert-NER": 0.3,
    "google-t5/t5-small": 0.2,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 0.5,
    "facebook/bart-base": 0.6,
    "google-t5/t5-3b": 11.4,
    "google-bert/bert-base-cased": 0.4,
    "google-t5/t5-large": 3.0,
    "kalpeshk2011/dipper-paraphraser-xxl": 45.1,
    "sentence-transformers/all-MiniLM-L6-v2": 0.1,
    "tuner007/pegasus_paraphrase": 2.3,
    "openai-community/gpt2-medium": 1.5,
    "openai-community/gpt2-xl": 6.4,
    "tiiuae/falcon-7b": 14.4,
    "tiiuae/falcon-7b-instruct": 14.4,
}
_WEIGHTS = (("model", ".safetensors"), ("pytorch_model", ".bin"))
_DETECTOR_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_LARGE_GIGABYTES = 1
_WAIT_SECONDS = 10


def resolve(name: str, dtype: str, quantization: str | None = None) -> ModelInfo:
    """Pin a folder to the digest of its files, and a Hub id (`id` or `id@revision`) to a commit.

    A Hub model that is already downloaded stays at its commit, so scores do not move when its `main` does.
    A server's model is known only by its name and address.
    """
    if is_server(name):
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


def preset_note(plugin: type[Plugin], preset: str) -> str:
    """What a first use of a preset downloads, in words."""
    method = plugin.model_construct(**plugin.presets[preset])
    local = {name for p in plugin.parameters() if p.role and (name := getattr(method, p.name))}
    if any(map(is_server, local)):
        return "sends the texts to a server"
    if not local or not local <= _GIGABYTES.keys():
        return "download size unknown" if local else "no download"
    return f"downloads about {sum(_GIGABYTES[name] for name in local):.1f} GB"


def to_download(names: Iterable[str]) -> dict[str, float]:
    """The gigabytes of each model that is not here yet, or 0 if that is not known."""
    return {name: _gigabytes(name) for name in dict.fromkeys(names) if not _at_hand(name)}


def describe(sizes: Mapping[str, float]) -> str:
    listed = ", ".join(f"{name} ({f'{size:.1f} GB' if size else 'size unknown'})" for name, size in sizes.items())
    total = sum(sizes.values())
    amount = f"{'about' if all(sizes.values()) else 'at least'} {total:.1f} GB" if total else "models"
    return f"{amount} from the Hugging Face Hub: {listed}"


def announce(names: Iterable[str], monitor: Monitor) -> None:
    if sizes := to_download(names):
        # It is about this computer, so it is not kept among the run's warnings.
        large = sum(sizes.values()) >= _LARGE_GIGABYTES
        monitor.emit(Message(f"This run downloads {describe(sizes)}.", "warning" if large else "info"))


def _at_hand(name: str) -> bool:
    """A name that is no Hub id counts as at hand, and gets its error when it is looked up."""
    if is_server(name) or is_folder(name):
        return True
    repo, _, revision = name.partition("@")
    files = [stem + suffix + index for stem, suffix in _WEIGHTS for index in ("", ".index.json")]
    try:
        found = (huggingface_hub.try_to_load_from_cache(repo, file, revision=revision or None) for file in files)
        return any(isinstance(path, str) for path in found)
    except HFValidationError:
        return True


def _gigabytes(name: str) -> float:
    """The size of the weights that will be loaded, or 0 if the Hub does not say."""
    repo, _, revision = name.partition("@")
    if repo in _GIGABYTES:
        return _GIGABYTES[repo]
    return sum(_weight_files(repo, revision).values()) / 1e9


def weight_bytes(name: str) -> float:
    """What a model's weights take in float32, or 0 if that is not known. Nothing is downloaded."""
    if is_server(name):
        return 0
    if not _at_hand(name):
        return _gigabytes(name) * 1e9
    repo, _, revision = name.partition("@")
    config: object = expand(name) / "config.json"
    if not is_folder(name):
        with suppress(HFValidationError):
            config = huggingface_hub.try_to_load_from_cache(repo, "config.json", revision=revision or None)
    if not isinstance(config, str | Path) or not Path(config).is_file():
        return 0
    halved = re.search(rb'dtype": *"b?float16"', Path(config).read_bytes())
    return _size_of_weights(Path(config).parent) * (2 if halved else 1)


def _size_of_weights(folder: Path) -> int:
    sizes = (sum(file.stat().st_size for file in folder.glob(f"{stem}*{suffix}")) for stem, suffix in _WEIGHTS)
    return next(filter(None, sizes), 0)


def _weight_files(repo: str, revision: str) -> dict[str, int]:
    """With their sizes. If the Hub does not say, it is for the loading to report why."""
    try:
        info = huggingface_hub.model_info(repo, revision=revision or None, files_metadata=True, timeout=_WAIT_SECONDS)
        sizes = {file.rfilename: file.size for file in info.siblings or ()}
        for stem, suffix in _WEIGHTS:
            if files := [f for f in sizes if f == stem + suffix or (f.startswith(f"{stem}-") and f.endswith(suffix))]:
                whole = [stem + suffix] if stem + suffix in files else files
                return {file: sizes[file] or _file_size(repo, file, info.sha) for file in whole}
    except (OSError, httpx2.HTTPError):
        return {}
    return {}


def fetch_weights(model: ModelInfo, monitor: Monitor) -> None:
    """Loading would fetch them too, but in silence, and while it holds up every other lane."""
    if not hub_revision(model) or _at_hand(pinned_name(model)):
        return
    files, caller = _weight_files(model.source, model.revision), threading.current_thread()
    task, total = f"Downloading {model.source} (MB)", sum(files.values()) // 10**6
    before = reached = 0

    class Report(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
            self._bytes = options.get("initial", 0)

        def update(self, n: float | None = 1) -> None:
            nonlocal reached
            self._bytes += n or 0
            reached = max(reached, int(before + self._bytes) // 10**6)  # Xet has two bars for a file
            monitor.progress(task, min(reached, total), total)
            if threading.current_thread() is caller:  # Xet reports from its own threads, and cannot be interrupted
                monitor.check()

    for file, size in files.items():
        try:
            huggingface_hub.hf_hub_download(model.source, file, revision=model.revision, tqdm_class=Report)
        except (OSError, httpx2.HTTPError) as error:
            if problem := hub_problem(error):
                raise InputError(f"{model.source} cannot be downloaded. {problem}") from error
            raise
        before += size
        monitor.check()


def _file_size(repo: str, file: str, revision: str | None) -> int:
    """Mirrors of the Hub may list files without their sizes."""
    return huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repo, file, revision=revision)).size or 0


def detector_folder(name: str, monitor: Monitor) -> Path:
    """A trained detector's folder on the Hub, as `owner/name[@revision]`. Neither code nor pickles are fetched."""
    repo, _, revision = name.partition("@")
    try:
        commit = hub_commit(repo, revision)
        if not isinstance(huggingface_hub.try_to_load_from_cache(repo, SUMMARY, revision=commit), str):
            monitor.log(f"Downloading the trained detector {repo}.")
        # The summary comes first, so that a large model which is no detector is not fetched for nothing.
        huggingface_hub.hf_hub_download(repo, SUMMARY, revision=commit)
        return Path(huggingface_hub.snapshot_download(repo, revision=commit, allow_patterns=_DETECTOR_FILES))
    except RemoteEntryNotFoundError:
        raise InputError(
            f"{repo} is no folder that mgt train wrote. For a plain classifier, give classifier:model={repo}."
        ) from None
    except (OSError, HFValidationError, RevisionResolutionError, httpx2.HTTPError) as error:
        raise InputError(
            f"The Hugging Face Hub did not provide the detector {name!r} ({type(error).__name__}). Check its spelling "
            "and the network; for a private one, run: hf auth login"
        ) from error
