import random

from hypothesis import given
from hypothesis import strategies as st

from mgt_core.data import duplicates


@given(
    st.randoms(use_true_random=False),
    st.sampled_from(["abcdefghijklmnop ", "的一是不了人我在有他这为之大来以个中上们"]),
)
def test_clusters_equal_those_of_comparing_every_pair(rng, alphabet):
    rng = random.Random(rng.random())
    originals = ["".join(rng.choices(alphabet, k=400)) for _ in range(8)]
    edited = [text[:at] + "".join(rng.choices(alphabet, k=size)) + text[at + size :] for text, at, size in
              ((text, rng.randrange(200), rng.choice([1, 20, 30, 60, 200])) for text in originals)]  # fmt: skip
    numbers = duplicates.clusters(originals + edited)
    assert len(set(numbers[:8])) == 8
    for index, (one, other) in enumerate(zip(originals, edited, strict=True)):
        assert (numbers[index] == numbers[8 + index]) == (duplicates.similarity(one, other) >= 0.8)
