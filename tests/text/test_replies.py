import pytest

from mgt_core.building import prompts
from mgt_core.text import replies
from tests import synthetic

HUMAN = synthetic.text(0, label=0, sentences=20)
EXCERPT = prompts.excerpt(HUMAN, 50, 300, opening=True)
GOOD = synthetic.text(1, sentences=20)


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Here's the rewritten text:\n\n{}",
        "Certainly, here is a polished version of the passage: {}",
        "Here is the continuation you asked for.\n{}\n\nLet me know if you need more!",
        "# A title\n\n{}\n\n---\n(Word count: 120)",
        '**Rewritten text:** "{}"',
        f"{EXCERPT.opening.upper()}\n{{}}",
        "The prompt.\n{}",
        "Sure! Here it is: {}",
        '"Sure, I can help with that. Here is the abstract: {}',
        "Sure, I'll rewrite that for you. Here you go:\n{}",
        "Here is a 200-word piece on the topic:\n{}",
        "Here is the rewritten text.  \n\n{}",
        f"{EXCERPT.opening[:-1]}, {{}}",
    ],
)
def test_what_a_model_puts_around_its_text_is_stripped(reply):
    assert replies.strip(reply.format(GOOD), "The prompt.", EXCERPT.opening) == GOOD
