"""Data sets on the Hugging Face Hub, streamed rather than downloaded: hf:owner/name[:config[:split]]."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from mgt_core.contracts import InputError
from mgt_core.data.formats import files
from mgt_core.data.formats.decoding import Source
from mgt_core.data.formats.rows import Table
from mgt_core.data.memory import class_names, memory_table
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, normal
from mgt_core.data.options import ReadOptions

HUB_PREFIX = "hf:"


@dataclass(frozen=True)
class _Preset:
    """A well-known set whose files are read directly, because its loading script can no longer be run."""

    repo: str
    file: str
    splits: tuple[str, ...]
    config: str = ""


_PRESETS = {
    "hc3": _Preset("Hello-SimpleAI/HC3", "{config}.jsonl", ("train",), "all"),
    "hc3-chinese": _Preset("Hello-SimpleAI/HC3-Chinese", "{config}.jsonl", ("train",), "all"),
    "raid": _Preset("liamdugan/raid", "{split}.csv", ("train",)),
    "mage": _Preset("yaful/MAGE", "{split}.csv", ("train", "valid", "test")),
}


def tables(spec: str, options: ReadOptions, warn: Callable[[str], None]) -> Iterator[Table]:
    name, config, split, *extra = [*spec.removeprefix(HUB_PREFIX).split(":"), "", ""]
    preset = next((p for short, p in _PRESETS.items() if name.lower() in (short, p.repo.lower())), None)
    if any(extra) or (not preset and name.count("/") != 1):
        raise InputError(f"{spec} is not valid: give hf:owner/name[:config[:split]], or hf:{', hf:'.join(_PRESETS)}.")
    found = _preset_tables(preset, config, split, options, warn) if preset else None
    with _explained(spec):
        for table in found or _library_tables(name, config, split, options, warn):
            table.rows = _guarded(table.rows, spec)
            yield table


@contextmanager
def _explained(spec: str) -> Iterator[None]:
    import httpx2

    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
        # A network error can quote a signed address, so only its kind is shown.
        cause = type(error).__name__ if "://" in str(error) else str(error).strip().split("\n")[0][:300]
        raise InputError(
            f"{spec} could not be read from the Hugging Face Hub ({cause}). Check its name, config and split, and "
            "the network; for a gated data set, run: hf auth login"
        ) from error


def _guarded(rows: Any, spec: str) -> Iterator[Any]:
    with _explained(spec):
        yield from rows


def _stored_splits(names: list[str], repo: str, options: ReadOptions) -> Mapping[str, str | None]:
    """The Hub calls an unsplit data set train, so that name alone is no stored split."""
    found = {name: SPLIT_NAMES.get(normal(name).split("_")[0]) for name in names}
    if len(names) > 1 and None in found.values() and not options.ignore_split:
        raise InputError(f"{repo} has the splits {', '.join(names)}: choose one, as hf:{repo}::{names[0]}.")
    return dict.fromkeys(names) if set(found.values()) == {"train"} else found


def _file_tables(
    address: str, stem: str, split: str | None, options: ReadOptions, warn: Callable[[str], None]
) -> Iterator[Table]:
    from huggingface_hub import HfFileSystem

    hub, path = HfFileSystem(), PurePosixPath(address)
    size = hub.info(address)["size"]
    with hub.open(address, "rb", block_size=0) as stream:
        source = Source(stream, path.name, size, options.encoding, warn)
        for table in files.tables(source, stem, files.split_name(path)[1], Vocabulary(options)):
            table.split = split
            yield table


def _preset_tables(
    preset: _Preset, config: str, split: str, options: ReadOptions, warn: Callable[[str], None]
) -> Iterator[Table]:
    names = [{"validation": "valid"}.get(split, split)] if split else list(preset.splits)
    if "{split}" not in preset.file and names != list(preset.splits):
        raise InputError(f"{preset.repo} has only the split train: leave the split out.")
    if not preset.config and config not in ("", "default", "raid", "raid_test"):
        raise InputError(f"{preset.repo} has no config {config}. For a split, give hf:{preset.repo}::{config}.")
    for name, stored in _stored_splits(["test"] if config == "raid_test" else names, preset.repo, options).items():
        file = preset.file.format(config=config or preset.config, split=name)
        yield from _file_tables(f"datasets/{preset.repo}/{file}", file.partition(".")[0], stored, options, warn)


def _library_tables(
    name: str, config: str, split: str, options: ReadOptions, warn: Callable[[str], None]
) -> Iterator[Table]:
    import datasets

    # Otherwise the library reports each use to a counter and a preview service, whatever HF_ENDPOINT says.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
    builder = datasets.load_dataset_builder(name, config or None)
    addresses = {str(key): value for key, value in builder.config.data_files.items()}
    if split and split not in addresses:
        raise InputError(f"{name} has no split {split}. Choose from: {', '.join(addresses)}.")
    for part, stored in _stored_splits([split] if split else list(addresses), name, options).items():
        suffixes = {files.split_name(PurePosixPath(address))[1] for address in addresses[part]}
        if suffixes <= {".csv", ".tsv", ".jsonl"} and not getattr(builder.config, "column_names", None):
            # Our own readers keep the text NA and the id 007, and give the line of a bad row.
            names = class_names(builder.info)
            for number, address in enumerate(addresses[part], 1):
                stem = f"{part}-{number}" if len(addresses[part]) > 1 else part
                for table in _file_tables(address, stem, stored, options, warn):
                    table.class_names = names
                    yield table
        else:
            table = memory_table(builder.as_streaming_dataset(part), part)
            table.file, table.split = f"{name}, split {part}", stored
            yield table
