"""Which weights a model's name stands for, and their download from the Hub. No model is loaded here."""

import functools
import hashlib
import json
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
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.store.detectors import ABOUT_WEIGHTS
from mgt_core.store.files import exists, expand, is_folder
from mgt_core.store.runs import SUMMARY, ModelInfo, read_header

_FOLDER_REVISION, SERVER_REVISION = "sha256:", "server:"
_MODEL_FILES = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja", ".py"}
_PROXY_PROBLEM = "A proxy refused the request: check the address, user and password in HTTPS_PROXY, or set NO_PROXY."
_HUB_PROBLEMS: tuple[tuple[type | tuple[type, ...], str], ...] = (
    (errors.GatedRepoError, "It is gated: accept its terms on its page on the Hub, and run: hf auth login"),
    (errors.RevisionNotFoundError, "It has no such revision: check what follows the @."),
    (errors.RepositoryNotFoundError, "It has no model of that name: check the spelling, or run: hf auth login"),
    (httpx2.ProxyError, _PROXY_PROBLEM),
    (
        (RevisionResolutionError, errors.OfflineModeIsEnabled, httpx2.TransportError),
        "The Hub cannot be reached: check the network and HF_HUB_OFFLINE, or use a model that is already downloaded.",
    ),
)

# The presets' models, whose sizes are shown without asking the Hub.
_GIGABYTES = {
    "EleutherAI/gpt-j-6b": 24.2,
    "EleutherAI/gpt-neo-125m": 0.5,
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
    "google/gemma-2-9b": 37.0,
    "google/gemma-2-9b-it": 18.5,
    "meta-llama/Llama-3.1-8B": 16.1,
    "meta-llama/Llama-3.2-1B": 2.5,
    "meta-llama/Llama-3.2-1B-Instruct": 2.5,
    "meta-llama/Meta-Llama-3-8B-Instruct": 16.1,
    "openai-community/gpt2": 0.5,
    "openai-community/gpt2-medium": 1.5,
    "openai-community/gpt2-xl": 6.4,
    "tiiuae/falcon-7b": 14.4,
    "tiiuae/falcon-7b-instruct": 14.4,
}
_WEIGHTS = (("model", ".safetensors"), ("pytorch_model", ".bin"))
_DETECTOR_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_LARGE_GIGABYTES = 1
SIXTEEN_BITS = "16 bits"
"""Stands for whichever of float16 and bfloat16 suits a model."""


def resolve(name: str, dtype: str, quantization: str | None = None) -> ModelInfo:
    """Pin a folder to the digest of its files, and a Hub id (`id` or `id@revision`) to a commit.

    A Hub model that is already downloaded stays at its commit, so scores do not move when its `main` does.
    """
    if is_folder(name):
        source, revision = str(expand(name).resolve()), _folder_revision(expand(name))
        dtype = _sixteen_bits(Path(source, "config.json")) if dtype == SIXTEEN_BITS else dtype
        return ModelInfo(source=source, revision=revision, dtype=dtype, quantization=quantization)
    repo, _, revision = name.partition("@")
    try:
        commit = _hub_commit(repo, revision)
        if dtype == SIXTEEN_BITS:
            dtype = _sixteen_bits(Path(huggingface_hub.hf_hub_download(repo, "config.json", revision=commit)))
    except HFValidationError:
        raise InputError(
            f"The model {name!r} is neither a folder nor a Hub id: give a folder that exists, or owner/name."
        ) from None
    except (OSError, RevisionResolutionError, httpx2.HTTPError) as error:
        problem = hub_problem(error) or f"It gave {type(error).__name__}: check the spelling and the network."
        raise InputError(
            f"The model {name!r} is not a folder, and the Hugging Face Hub did not provide it. {problem}"
        ) from error
    return ModelInfo(source=repo, revision=commit, dtype=dtype, quantization=quantization)


def _sixteen_bits(config: Path) -> str:
    """float16 rounds eight times more finely than bfloat16, but a model that was trained in bfloat16 can overflow it.

    T5 and its relatives were, though their files do not say so.
    """
    needs_range = re.search(rb'dtype": *"bfloat16"|"model_type": *"(\w*t5|pegasus|gemma\w*)"', config.read_bytes())
    return "bfloat16" if needs_range else "float16"


def hub_problem(error: BaseException | None) -> str | None:
    """The cause and the fix, if the Hub is behind this error or one that led to it."""
    while error:
        if problem := next((words for kind, words in _HUB_PROBLEMS if isinstance(error, kind)), None):
            return problem
        error = error.__cause__
    return None


def _hub_commit(repo: str, revision: str) -> str:
    """The Hub is asked only about what has never been downloaded."""
    try:
        return huggingface_hub.resolve_revision(repo, revision=revision or None, local_files_only=True).resolved
    except RevisionResolutionError:
        return huggingface_hub.resolve_revision(repo, revision=revision or None).resolved


def hub_revision(model: ModelInfo) -> str | None:
    """The commit to download, or None for a folder or a server."""
    return None if model.revision.startswith((_FOLDER_REVISION, SERVER_REVISION)) else model.revision


def pinned_name(model: ModelInfo) -> str:
    """A name that resolves to this model from any working folder."""
    return f"{model.source}@{model.revision}" if hub_revision(model) else model.source


def _folder_revision(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        if (folder / "adapter_config.json").is_file():
            raise InputError(
                f"{folder} holds a peft adapter, and no whole model. Merge it first: load it with peft, "
                "call merge_and_unload() and save_pretrained(), and save the tokenizer beside it."
            )
        raise InputError(f"{folder} is not a model folder, as it has no config.json. Give one from save_pretrained.")
    files = (file for file in folder.iterdir() if file.suffix in _MODEL_FILES)
    return _FOLDER_REVISION + files_digest(file for file in files if not file.name.startswith((".", *ABOUT_WEIGHTS)))


def named_files(method: Plugin) -> dict[str, str]:
    """A digest of each file that one of its parameters names, such as a table of scores, or of a folder's files."""
    digests = {}
    for parameter in method.parameters():
        if parameter.role or parameter.choices:
            continue
        given = getattr(method, parameter.name)
        for name in given if parameter.many and given else [given]:
            if isinstance(name, str | Path) and _is_input(name):
                files = expand(name).iterdir() if is_folder(name) else [expand(name)]
                digests[str(name)] = files_digest(file for file in files if not file.name.startswith("."))
    return digests


def _is_input(name: str | Path) -> bool:
    """Other words can have a folder's name by chance: mark="." is punctuation, and column=vendor no saved run."""
    if not (any(map(str.isalnum, str(name))) and exists(name)):
        return False
    is_bare = isinstance(name, str) and Path(name).name == name
    return not (is_bare and read_header(expand(name)).get("kind"))


def files_digest(files: Iterable[Path]) -> str:
    """A digest of the files' names and contents. Folders among them are passed over."""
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
    return {name: _gigabytes(name) for name in dict.fromkeys(names) if not _needs_no_download(name)}


def describe(sizes: Mapping[str, float]) -> str:
    """The result of `to_download`, in words."""
    listed = ", ".join(f"{name} ({f'{size:.1f} GB' if size else 'size unknown'})" for name, size in sizes.items())
    total = sum(sizes.values())
    amount = f"{'about' if all(sizes.values()) else 'at least'} {total:.1f} GB" if total else "models"
    return f"{amount} from the Hugging Face Hub: {listed}"


def announce(names: Iterable[str], monitor: Monitor) -> None:
    """Say what a run will download, before it fetches anything."""
    if sizes := to_download(names):
        # It is about this computer, so it is not kept among the run's warnings.
        large = sum(sizes.values()) >= _LARGE_GIGABYTES
        monitor.emit(Message(f"This run downloads {describe(sizes)}.", "warning" if large else "info"))


def _local_file(name: str, file: str) -> Path | None:
    """A file of a model's folder, or of a Hub model if it has been downloaded."""
    if is_folder(name):
        return expand(name) / file if exists(expand(name) / file) else None
    repo, _, revision = name.partition("@")
    path = huggingface_hub.try_to_load_from_cache(repo, file, revision=revision or None)
    return Path(path) if isinstance(path, str) else None


def _needs_no_download(name: str) -> bool:
    """A name that is no Hub id needs none either, and gets its error when it is looked up."""
    files = (stem + suffix + index for stem, suffix in _WEIGHTS for index in ("", ".index.json"))
    with suppress(HFValidationError):
        return is_server(name) or is_folder(name) or any(_local_file(name, file) for file in files)
    return True


def _gigabytes(name: str) -> float:
    """The size of the weights that will be loaded, or 0 if the Hub does not say."""
    return _GIGABYTES.get(name.partition("@")[0]) or sum(_weight_files(name).values()) / 1e9


def weight_bytes(name: str) -> float:
    """What a model's weights take in float32, or 0 if that is not known. Nothing is downloaded."""
    if not _needs_no_download(name):
        return _gigabytes(name) * 1e9
    with suppress(HFValidationError):
        if not is_server(name) and (config := _local_file(name, "config.json")):
            sizes = (sum(file.stat().st_size for file in config.parent.glob("*".join(kind))) for kind in _WEIGHTS)
            halved = re.search(rb'dtype": *"b?float16"', config.read_bytes())
            return next(filter(None, sizes), 0) * (2 if halved else 1)
    return 0


def looked_up_weights(name: str) -> int:
    """How many of a downloaded model's weights only look up its input tokens, which takes next to no time."""
    if is_server(name) or not _needs_no_download(name):
        return 0
    with suppress(HFValidationError, json.JSONDecodeError):  # the run itself says what is wrong
        config = json.loads(file.read_bytes()) if (file := _local_file(name, "config.json")) else {}
        writes = re.search("CausalLM|LMHead|ConditionalGeneration|MTModel", str(config.get("architectures")))
        if not (writes and config.get("tie_word_embeddings", True)):  # or else they are its output layer too
            return int(config.get("vocab_size", 0) * config.get("hidden_size", config.get("dim", 0)))
    return 0


def _weight_files(name: str) -> dict[str, int]:
    """The files that will be loaded, with their sizes. If the Hub does not say, the loading reports why."""
    repo, _, revision = name.partition("@")
    with suppress(OSError, httpx2.HTTPError):
        for stem, suffix in _WEIGHTS:
            whole, shards = stem + suffix, f"{stem}*-of-*{suffix}"
            if files := huggingface_hub.snapshot_download(
                repo, revision=revision or None, allow_patterns=[whole, shards], dry_run=True, tqdm_class=_Hidden
            ):
                sizes = {file.filename: file.file_size or 0 for file in files}
                return {whole: sizes[whole]} if whole in sizes else sizes
    return {}


class _Hidden(tqdm):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]


def fetch_weights(model: ModelInfo, monitor: Monitor) -> None:
    """Download a model's weights, with progress. Loading would do it in silence, and hold up every other run."""
    if not hub_revision(model) or _needs_no_download(pinned_name(model)):
        return
    files, caller = _weight_files(pinned_name(model)), threading.current_thread()
    task, total = f"Downloading {model.source} (MB)", sum(files.values()) // 10**6
    before = reached = 0

    class Report(_Hidden):
        def update(self, n: float | None = 1) -> None:
            nonlocal reached
            self.n += n or 0
            reached = max(reached, int(before + self.n) // 10**6)  # Xet has two bars for a file
            monitor.progress(task, min(reached, total), total)
            if threading.current_thread() is caller:  # Xet reports from its own threads, and cannot be interrupted
                monitor.check()

    # snapshot_download would fetch them on other threads, and wait for those to finish even after Ctrl-C.
    for file, size in files.items():
        try:
            huggingface_hub.hf_hub_download(model.source, file, revision=model.revision, tqdm_class=Report)
        except (OSError, httpx2.HTTPError) as error:
            if problem := hub_problem(error):
                raise InputError(f"{model.source} cannot be downloaded. {problem}") from error
            raise
        before += size
        monitor.check()


def detector_folder(name: str, monitor: Monitor) -> Path:
    """A trained detector's folder on the Hub, as `owner/name[@revision]`. Neither code nor pickles are fetched."""
    repo, _, revision = name.partition("@")
    try:
        commit = _hub_commit(repo, revision)
        if not _local_file(f"{repo}@{commit}", SUMMARY):
            monitor.log(f"Downloading the trained detector {repo}.")
        # The summary comes first, so that a large model which is no detector is not fetched for nothing.
        huggingface_hub.hf_hub_download(repo, SUMMARY, revision=commit)
        return Path(huggingface_hub.snapshot_download(repo, revision=commit, allow_patterns=_DETECTOR_FILES))
    except RemoteEntryNotFoundError:
        raise InputError(
            f"{repo} is no folder that mgt train wrote. For a plain classifier, give classifier:model={repo}."
        ) from None
    except (OSError, HFValidationError, RevisionResolutionError, httpx2.HTTPError) as error:
        fix = "Check its spelling and the network; for a private one, run: hf auth login"
        raise InputError(
            f"The Hugging Face Hub did not provide the detector {name!r} ({type(error).__name__}). "
            + (_PROXY_PROBLEM if isinstance(error, httpx2.ProxyError) else fix)
        ) from error
