"""Why a text scored as it did: the scores of its passages, and how predictable each token was."""

from mgt_core.contracts import Record, Refusal, TokenRequest
from mgt_core.contracts.plugins import PassageDetector
from mgt_core.data.prose import passages
from mgt_core.data.text import count_words
from mgt_core.models.engine import LocalEngine
from mgt_core.store.detections import Passage
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.opening import destinations
from mgt_core.workflows.verdicts import standing_of


def explain(candidate: Candidate, text: str, engine: LocalEngine) -> tuple[Passage, ...]:
    """A detector that is slow, or sends texts away, is not asked again."""
    detector, seen = candidate.detector, candidate.sees(text)
    if detector.slow or destinations(detector):
        return ()
    if isinstance(detector, PassageDetector):
        parts, requests = detector.passages(seen), detector.passage_requests()
    else:
        parts, requests = passages(seen), detector.requests()
    [scores] = measure([candidate], (Record(part, part) for part in parts), engine, 0, "Scoring passages")
    explained = []
    for part in parts:
        found = candidate.judge(scores[part].score, words := count_words(part))
        standing = standing_of(candidate, found.score, words)
        ranks = _ranks(requests[0], part, engine) if requests else ()
        explained.append(Passage(part, found.score, found.flagged, standing.share_below if standing else None, ranks))
    return tuple(explained)


def _ranks(request: TokenRequest, text: str, engine: LocalEngine) -> tuple[tuple[str, int | None], ...]:
    """The first token has no rank, and neither has one beyond the detector's limit."""
    [tokens] = engine.token_stats(request, [text])
    if isinstance(tokens, Refusal):
        return ()
    pieces: list[tuple[str, int | None]] = []
    done = 0
    for (_, end), rank in zip(engine.token_spans(request.model, text), [None, *map(int, tokens.rank)], strict=False):
        if end > done:  # the tokens of one character share its place
            pieces.append((text[done:end], rank))
            done = end
    return (*pieces, *[(text[done:], None)] * (done < len(text)))
