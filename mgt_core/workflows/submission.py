"""The two files of a submission to RAID's leaderboard."""

import json
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from mgt_core.contracts import InputError, Monitor
from mgt_core.store.files import write_atomically

FILES = ("predictions.json", "metadata.json")


def write_submission(
    folder: Path, scores: Mapping[str, float | None], name: str, contact: str, overwrite: bool, monitor: Monitor
) -> None:
    """RAID's threshold search expects a unit scale, so each score becomes its rank, which keeps order and ties."""
    from scipy.stats import rankdata

    known = {id: score for id, score in scores.items() if score is not None}
    if not known:
        raise InputError(f"{name} gave no score to submit. If its values are features, train it first.")
    if lacking := len(scores) - len(known):
        monitor.warn(
            f"{lacking:,} refused texts are missing from the submission, and the leaderboard wants every id. "
            "--min-words 0 scores the short ones."
        )
    ranks = (rankdata(list(known.values())) - 0.5) / len(known)
    predictions = [{"id": id, "score": rank} for id, rank in zip(known, ranks.tolist(), strict=True)]
    metadata = {"date_released": date.today().isoformat(), "detector_name": name, "contact_info": contact}
    for file, content, indent in zip(FILES, (predictions, metadata), (None, 2), strict=True):
        with write_atomically(folder / file, overwrite=overwrite or content is metadata) as stream:
            json.dump(content, stream, indent=indent)
    monitor.log(f"Saved a RAID submission of {len(known):,} scores in {folder}.")
