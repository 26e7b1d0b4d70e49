"""One function for each verb of the `mgt` command.

A verb imports its workflow only when it runs, so that help is instant.
"""

import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import mgt_core
from mgt_core.cli import output
from mgt_core.cli.flags import options_of
from mgt_core.cli.output import check_no_failures, say, say_json, say_table, terminal_monitor
from mgt_core.contracts import InputError, registry
from mgt_core.contracts.plugins import Plugin
from mgt_core.models.costs import tune_allocator
from mgt_core.workflows import config as configs
from mgt_core.workflows.build_config import BuildConfig

DataArgument = Annotated[
    list[str],
    typer.Argument(metavar="DATA", help="Files, folders, hf:owner/name[:config[:split]] or example, read as one set."),
]
PluginFiles = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A Python file of your own plug-ins.")]
RemoteCodeFlag = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let the models run the Python code that some come with.")
]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace other results that are already there.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_DOCUMENTS = "Documents, folders, zip archives, or tables with a text in each row."
_INSTEAD = "Use this in place of the file's own."
_OTHER_TOOLS = {
    "imgtb": "Take IMGTB's flags, such as --dataset FILE.csv --methods EntropyMetric, or --from_config FILE.yaml.",
    "mgt-eval": "Take one of MGT-Eval's verbs and files. Its flags, such as --sample_k 100, win over the file.",
}
_USAGE = {"imgtb": "[OPTIONS] FLAGS...", "mgt-eval": "[OPTIONS] build|attack|train|detect FILE.yaml"}
# -h would swallow their flags that begin with an h.
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": ["--help"]}


def app(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default, the first free from 7860.")] = None,
    share: Annotated[bool, typer.Option("--share", help="Open a public Gradio link. Implies --public.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Offer only what is safe for strangers.")] = False,
    user: Annotated[str | None, typer.Option(help="Ask for this user name and the password.")] = None,
    password: Annotated[
        str | None, typer.Option(help="Other users of this computer can see a flag: prefer MGT_APP_PASSWORD.")
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Serve the app on this computer."""
    tune_allocator(serving=True)  # first, as importing gradio starts a thread, which would get a heap of its own
    from mgt_core.ui.app import launch

    launch(port=port, share=share, public=public, user=user, password=password, plugins=plugin or ())


def space(
    name: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The Space to create or update.")],
    hardware: Annotated[str, typer.Option(help="A free account gets only the default, ZeroGPU.")] = "zero-a10g",
    private: Annotated[bool, typer.Option("--private", help="Create it for your eyes only.")] = False,
) -> None:
    """Upload the app as a Hugging Face Space. Prints its address."""
    from mgt_core.ui.space import upload_space

    say(upload_space(name, hardware, private))


def list_plugins(
    kind: registry.Kind,
    as_json: JsonFlag = False,
    plugin: PluginFiles = None,
    run_models: Annotated[
        bool, typer.Option("--run-models", help="Also give examples of the attacks that need a model.")
    ] = False,
) -> None:
    """List the detectors, attacks, readers or analyses, with their parameters."""
    registry.load_files(plugin or ())
    items = [_describe(listed) for listed in registry.available(kind).values()]
    if kind == "attacks":
        from mgt_core.report.attack_tables import mark_changes
        from mgt_core.workflows.attack import example_of

        with terminal_monitor() as monitor:
            for item in items:
                item["example"] = example_of(registry.find(kind, item["name"]), {}, monitor if run_models else None)
    for entry, problem in registry.broken().items():
        typer.echo(f"Warning: the plug-in {entry} failed to load: {problem}", err=True)
    if as_json:
        say_json(items)
        return
    for item in items:
        facts = [item["cost"], item["paper"], *(f"@{group}" for group in item["groups"])]
        say(f"{item['name']}  ({'; '.join(filter(None, facts))})\n    {item['description']}")
        if example := item.get("example"):
            say("    Example: " + "".join(text for text, _ in mark_changes(*example.values())[1]).replace("\n", ""))
        for parameter in item["parameters"]:
            say(f"    {parameter['name']}={parameter['default']}  {parameter['help']}")
        for name, preset in item["presets"].items():
            values = ",".join(f"{key}={value}" for key, value in preset["values"].items())
            say(f"    preset={name}  {values} ({preset['note']})")
        say("")


def _describe(plugin: type[Plugin]) -> dict[str, Any]:
    from mgt_core.models.hub import preset_note

    defaults = plugin.model_construct().model_dump(mode="json")
    return {
        "name": plugin.name,
        "version": plugin.version,
        "description": plugin.description(),
        "paper": plugin.paper,
        "cost": plugin.cost,
        "groups": list(plugin.groups),
        "presets": {
            name: {"values": values, "note": preset_note(plugin, name)} for name, values in plugin.presets.items()
        },
        "parameters": [
            {"name": p.name, "default": defaults.get(p.name), "choices": p.choices, "help": " ".join(p.help.split())}
            for p in plugin.parameters()
        ],
    }


@options_of(configs.DataConfig)
def data(data: DataArgument, as_json: JsonFlag = False, **options: Any) -> None:
    """Count, sample, convert, defend or audit a data set. Lists every row that could not be read."""
    from mgt_core.workflows.data import inspect_data

    result = _monitored(inspect_data, data, **options)
    if as_json:
        say_json(result.to_json())
        return
    say("\n".join([result.describe(), *(f"Skipped {item}" for item in result.skipped)]))
    if result.defence:
        say(result.defence.sentence)
    if result.audit:
        output.say_audit(result.audit)


@options_of(BuildConfig)
def build(data: DataArgument, **options: Any) -> None:
    """Pair human texts with machine texts. Prints the folder that holds them."""
    say(_monitored(mgt_core.build, data, **options).path)


@options_of(configs.AttackConfig)
def attack(data: DataArgument, **options: Any) -> None:
    """Add attacked copies of the machine texts. Prints the file that holds the result."""
    from mgt_core.report.attack_tables import damage_table

    result = _monitored(mgt_core.attack, data, **options)
    say_table(damage_table(result.summaries), err=True)  # so that a script can take the path
    say(result.path)


@options_of(configs.ScoreConfig)
def score(data: DataArgument, **options: Any) -> None:
    """Score every record. Without --out, the scores are printed as JSON Lines."""
    scores = _monitored(mgt_core.score, data, **options)
    saved = options.get("out") or options.get("raid")
    for line in [saved] if saved else (json.dumps(item.to_json()) for item in scores):
        say(line)
    check_no_failures(scores.failures)


@options_of(configs.TrainConfig)
def train(
    data: DataArgument,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say how long it would take.")] = False,
    **options: Any,
) -> None:
    """Calibrate or fine-tune a detector. Prints its folder, which -d then accepts."""
    from mgt_core.report.tables import held_out_table
    from mgt_core.report.wording import describe_fit
    from mgt_core.workflows import train

    detector, *others = options.pop("detector")
    if others:
        raise InputError("train fits one detector at a time: give -d once.")
    if estimate:
        say(_monitored(train.estimate, data, detector=detector, **options))
        return
    result = _monitored(train.train, data, detector=detector, **options)
    say(describe_fit(result.fit), err=True)  # so that a script can take the path
    if result.summary.results:
        say_table(held_out_table(result.summary.results), err=True)
    say(result.path)


@options_of(configs.EvaluateConfig)
def evaluate(
    data: Annotated[
        list[str] | None, typer.Argument(metavar="DATA", help="Data sets, each evaluated apart. By default: example.")
    ] = None,
    train: Annotated[str | None, typer.Option(metavar="DATA", help="Fit on this data set instead.")] = None,
    **options: Any,
) -> None:
    """Compare detectors on clean and attacked texts. Writes a summary, predictions and a report."""
    evaluation = _monitored(mgt_core.evaluate, data or "example", train=train, **options)
    output.say_evaluation(evaluation, in_full=False)
    say("For the other tables and the figures, open report.html in this folder:", err=True)
    say(evaluation.path)
    check_no_failures(evaluation.summary.failures)


@options_of(configs.DetectConfig)
def detect(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help=_DOCUMENTS)] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text to judge. Repeat it for several.")] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Judge a text, or a pile of documents."""
    detections = _monitored(mgt_core.detect, [*(files or ()), *(text or ())], **options)
    if as_json:
        say_json([detection.to_json() for detection in detections])
    else:
        output.say_detections(detections, in_full=options.get("explain", False))
    check_no_failures(detections.failures)


@options_of(configs.CertifyConfig)
def certify(files: Annotated[list[Path], typer.Argument(metavar="FILE", help=_DOCUMENTS)], **options: Any) -> None:
    """Set a threshold for your own writers, from work that people wrote, such as essays from before 2023."""
    if "detector" in options:
        options["detector"], *others = options["detector"]
        if others:
            raise InputError("certify takes one detector at a time: give -d once.")
    result = _monitored(mgt_core.certify, files, **options)
    say(f"{result.describe()} To use it, give -d {result.name}.")


@options_of(configs.CompareConfig)
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Evaluation folders.")], **options: Any
) -> None:
    """Print a saved evaluation and redraw its report, or merge several into a new one. No model is needed."""
    from mgt_core.store.evaluations import REPORT

    evaluation = _monitored(mgt_core.compare, runs, **options)
    output.say_evaluation(evaluation, in_full=True)
    say(evaluation.path / REPORT)


def run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="A study, or a saved run to repeat.")],
    data: Annotated[str | None, typer.Option(metavar="DATA", help=_INSTEAD)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the work, the downloads and the time.")] = False,
    device: Annotated[str | None, typer.Option(help=_INSTEAD)] = None,
    engine: Annotated[str | None, typer.Option(metavar="local|ray", help=_INSTEAD)] = None,
    workers: Annotated[int | None, typer.Option(help=_INSTEAD)] = None,
    overwrite: OverwriteFlag = False,
    plugin: PluginFiles = None,
    trust_remote_code: RemoteCodeFlag = False,
) -> None:
    """Do the runs that a YAML file describes. Prints where each was saved, or its verdicts."""
    from mgt_core.workflows.planning import describe_plan
    from mgt_core.workflows.study import run_study
    from mgt_core.workflows.study_file import config_file, open_study

    shared = _given(device=device, engine=engine, workers=workers)
    shared |= _given(overwrite=overwrite, plugins=plugin, trust_remote_code=trust_remote_code)
    if dry_run:
        say(describe_plan(open_study(config_file(config), data, **shared)))
        return
    with terminal_monitor() as monitor:
        failures = output.say_outcomes(run_study(config, data, monitor, **shared))
    check_no_failures(failures)


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty both. Runs, paid replies and models stay.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what the score cache and the checkpoints of unfinished runs hold, or clear them."""
    from mgt_core.workflows.cache import cache_contents, clear_cache, describe_cache

    if clear:
        clear_cache()
    if as_json:
        say_json(cache_contents())
    else:
        say(describe_cache())


def doctor() -> None:
    """Show the versions, the devices, why a GPU goes unused, the cache, and the models on this computer."""
    from mgt_core.workflows.doctor import describe_installation

    say(describe_installation())


def _say_version(asked: bool) -> None:
    if asked:
        say(f"mgt {mgt_core.__version__}")
        raise typer.Exit


def _top(
    version: Annotated[bool, typer.Option("--version", callback=_say_version, help="Print the version.")] = False,
) -> None:
    pass


def compat(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the native config.")] = False,
    overwrite: OverwriteFlag = False,
    plugin: PluginFiles = None,
    trust_remote_code: RemoteCodeFlag = False,
) -> None:
    """Translate the arguments of the tool that the command is named after, and run the study."""
    from mgt_core.cli.compat import imgtb, mgt_eval

    registry.load_files(plugin or ())
    translate = imgtb.translate if context.info_name == "imgtb" else mgt_eval.translate
    if isinstance(translation := translate(context.args), str):
        say(translation)
        return
    shared = _given(overwrite=overwrite, plugins=plugin, trust_remote_code=trust_remote_code)
    with terminal_monitor() as monitor:
        calls = translation.calls(monitor, shared)
        say(translation.to_yaml())
        failures = {} if dry_run else output.say_outcomes(translation.run(calls, monitor))
    check_no_failures(failures)


def _monitored(verb: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with terminal_monitor() as monitor:
        return verb(*arguments, monitor=monitor, **options)


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value}


def make_cli() -> typer.Typer:
    """The `mgt` command with all its verbs."""
    mgt = typer.Typer(
        help="MGT Lab: build data, attack it, and train and judge detectors of machine-generated text.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, which may hold texts or tokens
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    mgt.callback()(_top)
    on_data = (data, build, attack, score, train, evaluate, detect, certify, report, run)
    for verb in (app, space, list_plugins, *on_data, cache, doctor):
        mgt.command(verb.__name__.removesuffix("_plugins"))(verb)
    tools = typer.Typer(help="Run IMGTB's or MGT-Eval's commands and config files.", no_args_is_help=True)
    for tool, about in _OTHER_TOOLS.items():
        tools.command(tool, help=about, options_metavar=_USAGE[tool], context_settings=_PASS_THROUGH)(compat)
    mgt.add_typer(tools, name="compat")
    return mgt


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. It exits with 2 for bad input, 1 when the system fails, and 130 when interrupted."""
    tune_allocator()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character in a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_cli()(arguments, prog_name="mgt")
    except InputError as error:
        say(f"Error: {error}", err=True)
        sys.exit(2)
    except (OSError, MemoryError, RuntimeError) as error:
        from mgt_core.detection.score import cause_and_fix

        if (words := cause_and_fix(error)) is None:
            raise
        say(f"Error: {words}", err=True)
        sys.exit(1)
