"""How every front end writes numbers and names, a detector's answer, and what a training run found."""

import math
import os
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from pathlib import Path

from mgt_core.contracts import HUMAN_CLASS, UNKNOWN_CLASS, Metric
from mgt_core.contracts.specs import parse_value
from mgt_core.detection.verdict import UNMARKED, Detection, Passage
from mgt_core.store.calibration import PassageCheck, percent, rate
from mgt_core.store.detectors import Fit
from mgt_core.store.evaluations import Crossing, Result, Slice
from mgt_core.store.files import UPLOADS, home, workspace
from mgt_core.text.left_out import TABLE, describe_left_out
from mgt_core.text.segment import word_spans

CLEAN, DEFENDED, LEFT_OUT = "clean", "defended", "left out"
_HEADLINES = {
    "machine": "Scores like machine text",
    "mixed": "Parts of it score like machine text",
    "human": "No sign of machine writing",
    "inconclusive": "Inconclusive",
    None: "No verdict",
}
_EDITED = "Scores like a person's text that a machine edited"
_FLAGGED = ("machine", "mixed")
_BASE_RATE = (
    "that machine texts are as common as in the calibration set: the texts of known authorship on which the detector "
    "was tuned. If they are rarer among yours, the true probability is lower."
)
_WORDS_AROUND_A_MARK = 20
_THRESHOLD_DIGITS = 6


def decimal(value: float) -> str:
    """A number with three decimals, which is never rounded up to 1."""
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def number(value: float) -> str:
    """A score of any size, in about four digits."""
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def correlation(value: float) -> str:
    """A number from -1 to 1, with two decimals."""
    return f"{value:z.2f}"


def in_words(distance: float) -> str:
    """A mean number of words."""
    return f"{distance:,.1f}" if distance < 10 else f"{distance:,.0f}"


def rounded_up(threshold: float) -> float:
    """A certified threshold in a few digits. Someone may copy it, and a lower one would flag more human texts."""
    nines = -math.floor(math.log10(1 - abs(threshold))) if abs(threshold) < 1 else 0  # probabilities crowd below 1
    digits = max(_THRESHOLD_DIGITS, nines + 2)
    return float(Context(digits, ROUND_CEILING).create_decimal(repr(float(threshold))))


def in_full(value: float) -> str:
    """A number with all its digits."""
    return repr(float(value)).removesuffix(".0")


def told_apart(score: float, threshold: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see which is higher."""
    styles: list[Callable[[float], str]] = [number, *(f"{{:.{digits}g}}".format for digits in range(5, 18))]
    style = next((style for style in styles if style(score) != style(threshold)), number)
    return style(score), style(threshold)


def as_typed(value: float, result: Result, style: Callable[[float], str] = number) -> str:
    """A score or threshold of this result. One that was imported is shown on the scale of the user's file."""
    return result.typed_scale.show(value, style) if result.typed_scale else style(value)


def with_interval(metric: Metric) -> str:
    """A rate for a sentence, as in "5.0% (3.1-7.6%)"."""
    low, high = percent(metric.low or 0).removesuffix("%"), percent(metric.high or 0)
    return f"{percent(metric.value or 0)} ({low}–{high})"


def counted(count: int, total: int, what: str, metric: Metric) -> str:
    """A count and its rate, as in "20 of 400 human texts, or 5.0% (3.1-7.6%)"."""
    return f"{count:,} of {total:,} {what}, or {with_interval(metric)}"


def leak_sentence(count: int) -> str:
    """What every front end says of the test texts that were left out for overlapping with the training texts."""
    texts = "1 test text is" if count == 1 else f"{count:,} test texts are"
    return f"{texts} left out of the figures, as a detector was trained on a copy, a near copy or a related text."


def short_name(detector: str, defended: bool = False) -> str:
    """A detector's name without the workspace's path in front of it, and with a note if it was `defended`."""
    name = _uploaded_scores(detector) or detector.removeprefix(f"{workspace()}{os.sep}")
    return f"{name} ({DEFENDED})" if defended else name


def _uploaded_scores(detector: str) -> str | None:
    """Such as "AI % in theirs.csv", for the spec that the app writes for a vendor's file."""
    value = r'("(?:\\.|[^"\\])*"|[^,"]+)'
    if not (
        match := re.fullmatch(rf"scores:file={value},id_column={value},column={value}(?:,higher=human)?", detector)
    ):
        return None
    file, _, column = (str(parse_value(detector, each)) for each in match.groups())
    return f"{column} in {Path(file).name}" if Path(file).is_relative_to(home() / UPLOADS) else None


def title_of(item: Result | Slice | Crossing) -> str:
    """The `short_name` of the detector that was tested."""
    return short_name(item.detector, item.defended)


def policy_name(policy: str) -> str:
    """How a threshold was chosen, in a word or two."""
    return {"probability": "probability 0.5", "fixed": "fixed", "certified": "certified"}.get(policy, f"best {policy}")


def headline(answer: Detection) -> str:
    """The verdict, in words that claim no more than a score can show."""
    is_edited = answer.verdict == "machine" and answer.shares.get("edited", 0) > 0.5
    return _EDITED if is_edited else _HEADLINES[answer.verdict]


def describe_marks(answer: Detection) -> str | None:
    """How much of the text is marked, and as what. It is None if the detector marks no sentences."""
    if not answer.machine_share:
        return None if answer.machine_share is None else "No sentence is marked."
    parts = [f"{_share(share)} as {label}" for label, share in answer.shares.items() if label != UNMARKED]
    if parts[1:]:
        return f"{_share(answer.machine_share).capitalize()} of the text is marked: {' and '.join(parts)}."
    return parts[0].replace(" as ", " of the text is marked as ", 1).capitalize() + "."


def describe_author(answer: Detection) -> str | None:
    """Which generator it names. A text that its threshold has not flagged is given to none."""
    is_open = answer.verdict in _FLAGGED or answer.threshold is None
    if not (answer.classes and is_open) or (best := max(answer.classes, key=answer.classes.__getitem__)) == HUMAN_CLASS:
        return None
    if best == UNKNOWN_CLASS:
        return "If a machine wrote it, it is not clearly one of the generators that this detector knows."
    return f"If a machine wrote it, the closest of the generators that this detector knows is {best}."


def _share(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def marked_runs(answer: Detection, longest: int | None = None) -> list[tuple[str, str]]:
    """The text in runs of one label, if any of it is marked or left out.

    An unmarked run of over `longest` words loses its middle.
    """
    marks = [span for span in answer.spans if span.label != UNMARKED and answer.machine_share]
    left_out = [replace(span, label=f"{LEFT_OUT}: {span.label}") for span in answer.left_out]
    runs, done = list[tuple[str, str]](), 0
    for span in sorted([*marks, *left_out], key=lambda span: span.start):
        if span.end > done:
            gap, text = answer.text[done : span.start], answer.text[max(done, span.start) : span.end]
            text = text.replace("\n\n", " | ") if span.label == f"{LEFT_OUT}: {TABLE}" else text
            if runs and runs[-1][0] == span.label and not any(map(str.isalpha, gap)):
                runs[-1] = span.label, runs[-1][1] + gap + text
            else:
                runs += (UNMARKED, gap), (span.label, text)
            done = span.end
    runs += [(UNMARKED, answer.text[done:])] if runs else []
    if longest is not None:
        runs = [(k, _abridged(text, longest) if k == UNMARKED or LEFT_OUT in k else text) for k, text in runs]
    return [run for run in runs if run[1]]


def _abridged(text: str, longest: int) -> str:
    if len(words := word_spans(text)) <= max(longest, 3 * _WORDS_AROUND_A_MARK):
        return text
    start, end = words[_WORDS_AROUND_A_MARK][0], words[-_WORDS_AROUND_A_MARK][0]
    return f"{text[:start]}[… {len(words) - 2 * _WORDS_AROUND_A_MARK:,} more words …] {text[end:]}"


def lead(answer: Detection) -> list[str]:
    """The sentences to read before any number."""
    refused = answer.refused and f"{answer.refused[0].upper()}{answer.refused[1:]}."
    sentences = list(filter(None, [refused, describe_marks(answer), answer.undecided, answer.misses]))
    sentences += filter(None, [describe_author(answer)])
    if answer.fpr and answer.verdict in _FLAGGED:
        sentences.append(
            f"People's texts are sometimes flagged too. The detector is set so that this happens to at most "
            f"{rate(answer.fpr)} of them, but to some kinds of writers it may happen more often."
        )
    if answer.left_out:
        sentences.append(describe_left_out(answer.text, answer.left_out))
    flagged = 0 if answer.spans else sum(bool(passage.flagged) for passage in answer.passages)
    if answer.verdict == "human" and flagged:
        total = len(answer.passages)
        sentences.append(f"That is for the whole text. Taken alone, {flagged} of its {total} passages score high.")
    return sentences


def describe_standing(answer: Detection) -> str | None:
    """Where the score lies among those of human texts."""
    if (standing := answer.standing) is None:
        return None
    compared = (
        f"This text was compared with {standing.n_human:,} human texts of {standing.lengths}. "
        f"{_as_high(standing.share_below).capitalize()} of them score as high as it does, or higher."
    )
    if answer.verdict in _FLAGGED or answer.threshold is None:
        return compared
    return f"{compared} It is not flagged, so its score is no evidence against its writer."


def _as_high(share_below: float) -> str:
    return {0.0: "nearly all", 1.0: "none"}.get(share_below, f"about {1 - share_below:.0%}")


def facts(answer: Detection) -> dict[str, str]:
    """What a reader needs to weigh an answer. Only a calibrated probability is ever written as a percentage."""
    known = {}
    if answer.probability is not None:
        known["Probability of machine text"] = percent(answer.probability)
    if answer.threshold is not None:
        rates = (counted(e.n_flagged, e.n_human, f"in {e.source}", e.rate) for e in answer.false_positives)
        known["Human texts wrongly flagged"] = "\n".join(rates) or "not measured, as no texts were kept for a test"
    if answer.score is not None:
        score, threshold = told_apart(answer.score, answer.score if answer.threshold is None else answer.threshold)
        known["Score (higher is more machine-like)"] = score
        if answer.threshold is not None:
            known["Threshold (a higher score is flagged)"] = threshold
    known["Words"] = f"{answer.words:,}"
    if answer.share_read is not None and answer.share_read < 1:
        known["Share of the text read"] = percent(answer.share_read)
    return known


def background(answer: Detection) -> dict[str, str]:
    """Where the numbers come from."""
    known = {"Guarantee": answer.certificate, "Scored by": answer.note, "Trained on": answer.trained_on}
    if answer.probability is not None:
        known["The probability assumes"] = _BASE_RATE
    if isinstance(answer.raw, tuple):
        known["Features"] = ", ".join(map(number, answer.raw))
    elif answer.raw is not None and answer.raw != answer.score:
        known["The method's own value"] = number(answer.raw)
    return {name: value for name, value in known.items() if value}


def caveat(answer: Detection) -> str:
    """The warning that closes every answer."""
    if answer.refused:
        return "This says nothing about who wrote the text."
    advice = " Before you act on it, ask the writer for drafts and notes." if answer.verdict in _FLAGGED else ""
    return f"This is not proof. Detectors make mistakes, most of all with second-language writers.{advice}"


def meaning(answer: Detection) -> list[str]:
    """What the verdict does and does not mean, for the person who wrote the text."""
    if answer.verdict is None:
        return ["The text was not judged. This says nothing about who wrote it."]
    method = "A program compared this text's wording with many texts by people and by machines, such as chatbots."
    if answer.verdict == "human":
        return [method, "It found nothing typical of a machine.", "That is no proof: it misses some machine text."]
    if answer.verdict == "inconclusive":
        return [method, "It could not tell. Many texts by people get this result.", "It is no evidence against anyone."]
    return [
        method,
        f"{'Parts of this text are' if answer.verdict == 'mixed' else 'This text is'} closer to machine writing than "
        "nearly all texts by people are.",
        "That is not proof. The program cannot see how a text was made, and it sometimes flags honest work. Formal or "
        "formulaic writing, translation and grammar tools make that more likely.",
        "It does not say that a rule was broken, or which tool may have been used.",
        "Nobody should be penalised on this result alone. Drafts, notes, the file's history and a conversation about "
        "the work are better evidence.",
    ]


def error_rates(answer: Detection) -> list[str]:
    """The false-positive rate, and whose writing it was measured on."""
    tests = [
        f"In a test on {e.source}, it wrongly flagged {counted(e.n_flagged, e.n_human, 'human texts', e.rate)}."
        for e in answer.false_positives
    ]
    if not (answer.fpr and answer.certificate):
        return ["No false-positive rate is certified for a text like this.", *tests]
    return [
        f"It is set to flag no more than 1 in {1 / answer.fpr:,.0f} texts that people wrote. {answer.certificate}",
        f"What it was trained on: {answer.trained_on}. For other kinds of writers, the rate may be higher.",
        *tests,
    ]


def record(answer: Detection) -> dict[str, str]:
    """All that it takes to repeat the check, and to show which file was checked."""
    known = {"Words scored": f"{answer.words:,}"} if answer.verdict else {}
    if answer.score is not None and answer.threshold is not None:
        known["Score"] = "{}, where a score above {} is flagged".format(*told_apart(answer.score, answer.threshold))
    known["Detector"] = f"{os.path.basename(answer.detector)} ({answer.version})"  # noqa: PTH119 - it may be no path
    return known | ({"SHA-256 of the file or text": answer.sha256} if answer.sha256 else {})


def describe_passage(passage: Passage) -> str:
    """A passage's score, and how it compares with human texts."""
    if passage.score is None:
        return "no score"
    verdict = {True: ", flagged", False: ", not flagged", None: ""}[passage.flagged]
    standing = "" if passage.standing is None else f" ({_as_high(passage.standing)} of human texts score as high)"
    return f"score {number(passage.score)}{verdict}{standing}"


def passage_lines(answer: Detection) -> list[str]:
    """A line for each passage, and one on how reliable they are. It is empty if that is not stated."""
    lines = [
        f"Passage {place} ({textwrap.shorten(passage.text[:200], 40, placeholder='…')}): {describe_passage(passage)}"
        for place, passage in enumerate(answer.passages, 1)
    ]
    return [*lines, answer.passage_reliability] if answer.passage_reliability else []


def describe_passage_check(check: PassageCheck | None) -> str:
    """How often the detector's passage flags were right, if that was measured."""
    if check is None:
        return "How far this detector's passage scores can be trusted has not been measured."
    human, mixed, machine = ("{:,} of {:,}".format(*check.flagged[kind]) for kind in ("human", "mixed", "machine"))
    return (
        f"In {check.n_documents:,} documents spliced from {check.source}, it flagged {machine} machine passages, "
        f"{mixed} mixed ones and {human} human ones. Among many passages, one may be flagged by chance."
    )


def describe_fit(fit: Fit) -> str:
    """What a trained detector was calibrated on, and which texts it flags."""
    if fit.threshold is None:
        return f"{fit.name} names generators. It flags no text, as it had no human texts to learn from."
    policy = policy_name(str(fit.threshold_policy))
    threshold = f"Texts that score above {number(fit.threshold)} are flagged ({policy})."
    if certificate := fit.certificate:
        limits = []
        for band in certificate.bands:
            by_language = ", ".join(
                f"{in_full(rounded_up(value))} in {name}" for name, value in band.thresholds.items()
            )
            limit = by_language or in_full(rounded_up(fit.threshold if band.threshold is None else band.threshold))
            limits.append(f"{limit} at {band.name}" if len(certificate.bands) > 1 else limit)
        threshold = f"Texts that score above {', '.join(limits)} are flagged. {certificate.describe()}"
    name = f"{fit.name} with {fit.parameters['classifier']}" if fit.classifier_sha256 else fit.name
    if fit.defended:
        name += ", with the Unicode defence,"
    if fit.calibration is None:
        return f"{name} gives no probability. {threshold}"
    humans, machines = fit.calibration.n_human, fit.calibration.n_machine
    return (
        f"{name} is calibrated on {humans:,} human and {machines:,} machine texts. So its probabilities assume that "
        f"machines wrote {percent(machines / (humans + machines))} of the texts that you check. {threshold}"
    )
