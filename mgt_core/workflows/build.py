"""Build: human texts in; a labelled, length-matched, split and audited data set out."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mgt_core.building import prompts
from mgt_core.building.builder import Builder
from mgt_core.building.design import Design
from mgt_core.building.editing import Edits
from mgt_core.building.mixing import Mixtures
from mgt_core.building.pairs import Pairs
from mgt_core.building.variants import Variant, sweep
from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Watermark
from mgt_core.contracts.settings import is_server
from mgt_core.data import splits
from mgt_core.data.audit import audit
from mgt_core.data.dataset import Dataset, save_records
from mgt_core.data.names import mentions_generator
from mgt_core.data.sources import Data
from mgt_core.detection.score import unquoted
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.generate.requests import Generator
from mgt_core.models import hub
from mgt_core.models.runtime import key_fingerprint
from mgt_core.report.page import fragment, page
from mgt_core.store.builds import DATA, BuildSummary, Journal
from mgt_core.store.files import new_workspace_path, workspace
from mgt_core.store.runs import changed_inputs, read_header
from mgt_core.text import replies
from mgt_core.workflows.build_config import LOCAL_SAMPLING, BuildConfig
from mgt_core.workflows.common import asked, check_apart, inputs_of, make_engine, read, run_folder, start, warn_of


@dataclass(frozen=True)
class BuildResult:
    """The folder that was written, which loads as data, with its records and its summary."""

    path: Path
    dataset: Dataset
    summary: BuildSummary = field(repr=False)

    def _repr_html_(self) -> str:
        return page(self.dataset._repr_html_(), fragment("audit", self.summary.audit))


def build(data: Data, *, monitor: Monitor | None = None, **options: Any) -> BuildResult:
    """Give each human text a machine partner for every generator, mode and setting. The keywords are `BuildConfig`'s.

    A build that ends early saves the pairs that it has finished, and resumes when it is run again.
    """
    config = BuildConfig.create("build", **options)
    if not any(map(is_server, config.generator)):  # so that the run records them
        config = config.model_copy(update={name: config.axes[name] for name in LOCAL_SAMPLING})
    monitor = start(config, monitor)
    if config.split not in (None, splits.NO_SPLIT):
        splits.parse_ratios(str(config.split))
    check_apart(config.out, data, owned=BuildSummary.contents)
    engine = make_engine(config, monitor)
    hub.announce(config.generator, monitor)
    generators = [_generator(name, config, engine) for name in config.generator]
    variants = sweep(config.axes | {"generator": generators}, config.template)
    dataset = read(data, config, monitor)
    humans = _humans(dataset, monitor)
    if config.template:
        prompts.check_template(config.template, humans)
    keep_split = config.split is None and splits.has_stored_split(humans, dataset.name)
    summary = BuildSummary(
        seed=config.seed,
        config=config.model_dump(mode="json") | {"extra_body": config.extra_body},
        data=[dataset.info()],
        inputs=inputs_of([dataset], [], engine)
        | {f"the model {Path(name).name}": engine.resolve(name).revision for name in config.generator},
        models=[engine.resolve(name) for name in config.generator if not is_server(name)],
    )
    summary.inputs |= key_fingerprint() if config.watermark else {}
    path = config.out or _unfinished(summary) or new_workspace_path("build")
    if config.dtype == "auto" and not config.overwrite:
        _check_precision(path, summary)
    if _only_adds(read_header(path), summary):
        config = config.model_copy(update={"overwrite": True})
    folder = run_folder(path, summary, "build", config, monitor, data=data)
    journal = Journal(folder.path)
    if journal.replies:
        monitor.log(f"{folder.path} holds {len(journal.replies):,} earlier replies, which are not asked for again.")
    builder = Builder(variants, _design(config, variants), journal, summary, monitor)
    with folder, unquoted(humans, monitor, {}):
        try:
            builder.run(splits.shuffled(humans, config.seed), config.limit)
        finally:
            records = _split(builder.records(humans), keep_split, config)
            summary.unchanged = sum(r.label == MACHINE and r.meta.get("distance") == 0 for r in records)
            save_records(folder.draft / DATA, records)
        _report_rejections(summary, builder.sources, config, monitor)
        summary.audit = audit(folder.path.name, records, config.seed, monitor)
        warn_of(summary.audit, monitor)
    monitor.log(f"Saved {summary.pairs:,} pairs in {folder.path}.")
    return BuildResult(folder.path, Dataset(folder.path.name, records), summary)


def _design(config: BuildConfig, variants: list[Variant]) -> Design:
    if config.kind != "whole":
        return Mixtures(config.min_words) if config.kind == "mixed" else Edits(config.min_words)
    templates = frozenset(variant.template for variant in variants)
    return Pairs(config.min_words, templates, config.prefix_words, config.keep_prefix, config.untrimmed)


def _generator(name: str, config: BuildConfig, engine: LocalEngine) -> Generator:
    """A server needs no torch, and a local model no `openai`. Both are slow to import."""
    if is_server(name):
        from mgt_core.engine.generate.server import ServerGenerator

        unset = [setting for setting in LOCAL_SAMPLING if not getattr(config, setting)]
        return ServerGenerator(name, engine.replies, engine.monitor, engine.server_options, for_build=True, unset=unset)
    from mgt_core.engine.generate.local import LocalGenerator

    return LocalGenerator(name, engine, for_build=True, watermark=config.watermark and Watermark(config.watermark))


def _asked(config: dict[str, Any]) -> dict[str, Any]:
    """The first release stored its default sampling settings for a server too, and its builds must still resume."""
    return asked(config) | {name: config.get(name) or [value] for name, value in LOCAL_SAMPLING.items()}


def _unfinished(summary: BuildSummary) -> Path | None:
    """The latest build in the workspace that was asked for the same thing and did not finish."""

    def request(header: dict[str, Any]) -> object:
        return header.get("data"), _asked(header.get("config", {}))

    wanted = request(summary.model_dump(mode="json"))
    headers = {folder: read_header(folder) for folder in workspace().glob("build-*")}
    return max((f for f, h in headers.items() if h.get("status") != "success" and request(h) == wanted), default=None)


def _check_precision(path: Path, summary: BuildSummary) -> None:
    """Replies are kept for one precision. auto must not pick another one, and so write them all again unasked."""
    earlier = {model["revision"]: model["dtype"] for model in read_header(path).get("models", ())}
    for model in summary.models:
        if (dtype := earlier.get(model.revision, model.dtype)) != model.dtype:
            raise InputError(
                f"{path} was built in {dtype}, and this device would use {model.dtype}. To go on with it, pass "
                f"--dtype {dtype}. To start anew, choose another --out."
            )


def _only_adds(earlier: dict[str, Any], summary: BuildSummary) -> bool:
    """Whether the build asks for more than an earlier one did: with a higher limit, or more values in a sweep."""

    def covers(key: str, old: Any, new: Any) -> bool:
        if key == "limit":
            return (new or math.inf) >= (old or math.inf)
        return bool(old == new or (key in BuildConfig.swept and old and set(old) <= set(new or ())))

    same_data = [data.get("sha256") for data in earlier.get("data", ())] == [data.sha256 for data in summary.data]
    if not same_data or changed_inputs(earlier, summary.inputs) or _asked(earlier["config"]) == _asked(summary.config):
        return False
    options, now = dict.fromkeys(BuildConfig.swept) | _asked(earlier["config"]), _asked(summary.config)
    return all(covers(key, old, now.get(key)) for key, old in options.items())


def _humans(dataset: Dataset, monitor: Monitor) -> list[Record]:
    clean = [record for record in dataset if record.attack is None]
    humans = [record for record in clean if record.label == HUMAN]
    unlabelled = [record for record in clean if record.label is None]
    if unlabelled and len(unlabelled) == len(clean) and not any(mentions_generator(r.model or "") for r in clean):
        monitor.warn(f"{len(unlabelled):,} texts have no label and are taken to be human. Check that they are.")
        return unlabelled
    if not humans:
        raise InputError(f"{dataset.name} holds no human text to build from: label some, or pass --assume human.")
    if unlabelled:
        monitor.warn(f"{len(unlabelled):,} texts have no label and were left out. To use them, pass --assume human.")
    return humans


def _report_rejections(summary: BuildSummary, sources: int, config: BuildConfig, monitor: Monitor) -> None:
    reasons = Counter(rejection.reason for rejection in summary.rejected)
    listed = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
    if not summary.pairs:
        fix = "Give longer texts, lower min_words, or choose another generator or mode."
        if replies.NO_ANSWER in reasons:
            fix = """Choose a model that thinks less, or give a server room: --extra-body '{"max_tokens": 30000}'."""
        raise InputError(f"No pair could be made: {listed}. {fix}")
    if reasons:
        monitor.warn(f"{reasons.total():,} pairs could not be made and were left out: {listed}.")
    if summary.unchanged:
        monitor.warn(f"{summary.unchanged:,} edits changed no word. They are kept, with a distance of 0.")
    if config.limit and sources < config.limit:
        monitor.warn(f"Only {sources:,} human texts got a partner, of the {config.limit:,} asked for.")


def _split(records: list[Record], keep_split: bool, config: BuildConfig) -> list[Record]:
    if config.split == splits.NO_SPLIT:
        return [replace(record, split=None) for record in records]
    return records if keep_split else splits.assign_splits(records, config.split or splits.DEFAULT_SPLIT, config.seed)
