"""Fitting and testing an evaluation's detectors, once its texts have been divided."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mgt_core.contracts.records import free_id
from mgt_core.data.dataset import Dataset
from mgt_core.models.engine import LocalEngine
from mgt_core.report.card import write_card
from mgt_core.store.audits import Audit
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary, Result
from mgt_core.store.predictions import Outcomes
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import read_header
from mgt_core.workflows import fitting
from mgt_core.workflows.candidates import Candidate, warn_of_unfitted
from mgt_core.workflows.conditions import Bench
from mgt_core.workflows.config import EvaluateConfig
from mgt_core.workflows.defending import Defender
from mgt_core.workflows.failures import Failures
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.mistakes import mistakes_of
from mgt_core.workflows.opening import needs_training
from mgt_core.workflows.partition import Parts
from mgt_core.workflows.redacting import with_short_groups
from mgt_core.workflows.results import judge
from mgt_core.workflows.robustness import Rows, add_recovery
from mgt_core.workflows.scales import Thresholds, check_shared, fit_at
from mgt_core.workflows.sensitivity import sensitivities
from mgt_core.workflows.setup import defence_of


class Evaluator:
    """Fits and tests detectors, collecting what the run's folder will hold."""

    def __init__(
        self,
        config: EvaluateConfig,
        engine: LocalEngine,
        folder: RunFolder[EvaluationSummary],
        failures: Failures,
        thresholds: Thresholds,
    ) -> None:
        self._config, self._engine, self._folder, self._failures = config, engine, folder, failures
        self._thresholds = thresholds
        self._names: set[str] = set()
        self.outcomes: list[Outcomes] = []

    def fit(self, candidates: Sequence[Candidate], parts: Parts, source: Dataset, found: Audit) -> list[Candidate]:
        """Fit the untrained candidates, and save each as a trained detector of its own."""
        monitor, run = self._engine.monitor, self._folder.summary
        untrained = [candidate for candidate in candidates if candidate.folder is None]
        done = {each.title: replace(each, unfitted="there are no training texts") for each in untrained}
        if parts.train:
            short = with_short_groups(parts, self._config.worst_group)
            for folder, fitted in self._fit_all(untrained, short, others=len(untrained) < len(candidates)):
                done[fitted.candidate.title] = candidate = fitted.candidate
                if candidate.threshold is None:
                    monitor.warn(f"{candidate.title} was not calibrated on {source.name}: {candidate.unfitted}.")
                    continue
                shared = run.model_dump(include={"started", "seed", "config", "versions"})
                shortcuts = [finding.sentence for finding in found.problems if finding.auroc]
                warnings = [*source.warnings, *shortcuts, *fitted.warnings]
                summary = DetectorSummary(status="success", data=[source.info()], warnings=warnings, **shared)
                fitting.record_fit(fitted, folder, summary, self._engine)
                summary.write(folder)
        left = (candidate for candidate in candidates if candidate.label not in self._failures.reasons)
        return [self._with_threshold(done.get(candidate.title, candidate)) for candidate in left]

    def _fit_all(self, untrained: Sequence[Candidate], parts: Parts, others: bool) -> list[tuple[Path, fitting.Fitted]]:
        """Each training is a team of its own, so that another's failure never has it repeated."""
        root = self._folder.draft / DETECTORS
        folders = {each.title: root / free_id(_folder_name(each.title), self._names) for each in untrained}
        scorers = [each for each in untrained if not needs_training(each.method)]
        teams = [team for team in (scorers, *([each] for each in untrained if needs_training(each.method))) if team]

        def work(team: Sequence[Candidate]) -> list[fitting.Fitted]:
            own = [folders[each.title] for each in team]
            return fit_at(self._thresholds, team, own, parts, self._config, self._engine)

        done: dict[str, fitting.Fitted] = {}
        for place, team in enumerate(teams, 1):
            spared = self._failures.spare(team, work, others=others or bool(done) or place < len(teams))
            done |= {each.title: fitted for each, fitted in spared}
        for title in folders.keys() - done.keys():
            shutil.rmtree(folders[title], ignore_errors=True)
        return [(folder, done[title]) for title, folder in folders.items() if title in done]

    def _with_threshold(self, candidate: Candidate) -> Candidate:
        wanted = self._thresholds[candidate.label]
        if isinstance(wanted, float):
            return replace(candidate, threshold=wanted, policy="fixed", certificate=None)
        asked = self._config.certified_fpr
        if (wanted or asked) and candidate.trained_on and (asked or candidate.policy != wanted):
            self._engine.monitor.warn(f"{candidate.label} keeps its stored threshold ({candidate.policy}).")
        return candidate

    def test(self, candidates: Sequence[Candidate], bench: Bench) -> None:
        config, monitor, draft, run = self._config, self._engine.monitor, self._folder.draft, self._folder.summary
        warn_of_unfitted(candidates, monitor)
        records = bench.records.values()
        measured = self._failures.spare(
            candidates,
            lambda some: measure(some, records, self._engine, config.min_words, "Scoring test texts"),
            others=bool(run.results),
        )
        undefended: dict[str, Rows] = {}
        imports = any(candidate.imported for candidate in candidates)
        for done, (candidate, scores) in enumerate(measured, 1):
            saved = candidate.folder if candidate.folder and read_header(candidate.folder) else None
            if saved and saved.is_relative_to(draft):
                saved = saved.relative_to(draft)
            results, rows = judge(bench, candidate, scores, saved.as_posix() if saved else None, monitor)
            if imports and not candidate.imported and isinstance(self._thresholds[candidate.label], float):
                check_shared(candidate, (score for own in rows.values() for score in own.score[own.scored].tolist()))
            if saved and not saved.is_absolute():
                _add_test_result(draft / saved, results[0])
            if candidate.defence is None:
                undefended[candidate.label] = rows
            elif candidate.label in undefended:
                for result in results:
                    add_recovery(result, undefended[candidate.label], rows)
            run.results += results
            self.outcomes += rows.values()
            run.mistakes += mistakes_of(rows[None], bench.records) if None in rows else ()
            monitor.progress("Computing metrics", done, len(measured))

        run.attacks += bench.attacks
        clean = bench.conditions.get(None, [])
        if defence := defence_of(config):
            defender = Defender(defence, monitor)
            for record in clean:
                defender.defend(record)
            run.defences.append(defender.summary(bench.name))
        if config.sensitivity:
            # The first of a label is the detector as it was given.
            given = {each.label: (each, scores) for each, scores in reversed(measured)}
            run.sensitivities += sensitivities(
                bench.name, clean, [*given.values()][::-1], self._engine, config.min_words
            )


def _add_test_result(folder: Path, result: Result) -> None:
    """Complete the folder of a detector that this run fitted."""
    summary = DetectorSummary.read(folder)
    if result.attack is None:
        summary.results = [result.model_copy(update={"dataset": "test", "detector_folder": None})]
    summary.write(folder)
    write_card(summary, folder)


def _folder_name(label: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", label.lower())[:80].strip("-.")
