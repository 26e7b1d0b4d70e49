import pytest

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from tests import synthetic

OPENING = synthetic.text(0, sentences=75)


def serial(group):
    """Long enough that two pairs are no near copies of each other."""
    return "".join(digest(group, part) for part in range(3))


def test_only_longformer_learns_a_cue_that_lies_beyond_512_tokens(small):
    rows = [
        row | {"text": f"{serial(row['group'])} {OPENING} " + ("Yes. " if row["label"] else "No! ") * 40}
        for row in synthetic.split_pairs(8, 3, 3)
    ]
    long = mgt_core.train(rows, detector=small("longformer", max_tokens=2048, epochs=4, batch_size=4))
    assert long.summary.results[1].metrics["accuracy"].value == 1
    short = mgt_core.train(synthetic.split_pairs(), detector=small("finetuned", max_tokens=2048))
    pair = [row["text"] for row in rows[-2:]]
    one, other = mgt_core.detect(pair, detectors=short.path, any_text=True)
    assert (one.raw, one.share_read < 1) == (pytest.approx(other.raw, abs=1e-6), True)
    # The model's own limit of 1,024 holds, and not its tokenizer's 512.
    whole, cut = mgt_core.detect([pair[0], OPENING * 4], detectors=long.path, any_text=True)
    assert whole.share_read == 1 > 0.5 > cut.share_read > 0.4


def test_another_architecture_cannot_pass_for_one(small, backbone):
    with pytest.raises(InputError, match="is a roberta model, not a Longformer"):
        mgt_core.train(synthetic.split_pairs(), detector=small("longformer", model=backbone))
