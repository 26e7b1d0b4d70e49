import math

import pytest

from mgt_core.contracts import Span


@pytest.mark.parametrize(
    "fields",
    [(-1, 2, "human"), (2, 2, "human"), (3, 2, "human"), (0, 2, ""), (0, 2, "a", math.nan), (0, 2, "a", math.inf)],
)
def test_a_span_has_characters_a_label_and_no_score_that_is_not_finite(fields):
    with pytest.raises(ValueError, match="span"):
        Span(*fields)


def test_a_span_may_be_one_character_with_any_label_and_a_score_of_zero_or_none():
    assert [Span(0, 1, "edited", *score).score for score in ((), (0.0,))] == [None, 0.0]
