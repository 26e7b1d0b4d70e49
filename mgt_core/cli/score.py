import json
from typing import Any

import mgt_core
from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import check_whole, reporting, say
from mgt_core.workflows.config import ScoreConfig


@options_of(ScoreConfig)
def command(data: DataArgument, **options: Any) -> None:
    """Score every record. Without --out, the scores are printed as JSON Lines."""
    with reporting() as monitor:
        scores = mgt_core.score(data, monitor=monitor, **options)
    saved = options.get("out") or options.get("raid")
    for line in [saved] if saved else (json.dumps(item.to_json()) for item in scores):
        say(line)
    check_whole(scores.failures)
