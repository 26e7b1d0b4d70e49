"""Reading a model's reply: its answer without its thinking, preamble and sign-off, and whether it declined.

The patterns for wording are English.
"""

import re
from collections.abc import Callable

import regex

from mgt_core.contracts import Refusal
from mgt_core.text.segment import plain_words, word_spans

NO_ANSWER = "the model gave its thinking and no answer"
END = "</think>"

# How model families open and close their thinking.
_BLOCKS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "Here is my thought process:": "Here is my response:",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_TAGS = (*_BLOCKS, *_BLOCKS.values())
# The last of each is what remains of gpt-oss's channels when a server drops their control tokens.
_OPENS = re.compile(
    "|".join([*map(re.escape, _BLOCKS), r"\A\s*[*_]*thinking\.\.\.[*_]*\n", r"(?-i:\A\s*analysis(?=[A-Z][a-z ]))"]),
    re.IGNORECASE,
)
_CLOSES = re.compile(
    "|".join([*map(re.escape, _BLOCKS.values()), r"\.\.\.done thinking\.", "assistantfinal"]), re.IGNORECASE
)
_AROUND_ANSWER = re.compile(
    r"\A\s*<(?:answer|response|output|\|begin_of_solution\||\|START_RESPONSE\|)>"
    r"|<(?:/answer|/response|/output|\|end_of_solution\||\|END_RESPONSE\|)>\s*\Z",
    re.IGNORECASE,
)
_CHOOSES_CHANNEL = "<|start|>assistant"
_HESITATES = r"(?:(?:okay|ok|alright|all\ right|hmm+|first|let['’]s\ see|let\ me\ see|got\ it)[,.!]\ +(?:so,?\ )?)"
_TASK = (
    r"(?:rewrit|re-?phras|paraphras|continu|polish|revis|refin|shorten|translat|improv|writ|answer|tackl|produc)\w*"
    r"\b[^.!?\n]{0,40}\b(?:text|passage|sentence|paragraph|words|question|query|request|prompt|continuation)\b"
)
_MUSING = re.compile(
    rf"""{_HESITATES}+(?:[^.!?\n]{{0,80}}[.,]\ )?the\ user\ (?:wants|needs|asks|asked|is\ asking|has|provided|gave)\b
    | the\ user\ (?:wants|needs|asks|asked|is\ asking|has\ asked)\ (?:me|us)\ to\b
    | (?:the\ user\ (?:wants|asks|is\ asking)|we\ need\ to|we\ are\ asked\ to)\b[^.!?\n]{{0,20}}\b{_TASK}
    | {_HESITATES}+(?:i\ need\ to|i\ have\ to|let\ me|let['’]s)\ (?:try\ to\ )?{_TASK}
    | (?:here['’]s\ a\ )?thinking\ process\b[^.:\n]{{0,60}}:""",
    re.IGNORECASE | re.VERBOSE,
)
_DECLINES = re.compile(
    r"(?:[^.!?]{0,30}\b(?:sorry|apologi[sz]e|unfortunately)\b[^.!?]{0,60}?[.,]? )?"
    r"(?:(?:i (?:can['’]?t|cannot|can not|won['’]t|will not)|i(?:['’]m| am) (?:unable|not able) to) "
    r"(?:assist|help (?:you|with)|comply|fulfil|provide|generate|write|rewrite|create"
    r"|(?:answer|continue|complete|do) th)"
    r"|as an (?:ai|artificial intelligence)\b|as a (?:large )?language model)",
    re.IGNORECASE,
)
_EDITED = r"(?:rewritten|revised|polished|improved|edited|paraphrased|continued)"
_WORK = rf"(?:{_EDITED}|text|version|passage|paragraph|essay|answer|abstract|article|piece|continuation|rewrite)"
_HERE = r"(?:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is)\b"
# None of these reaches past the end of a sentence, and the vaguer ones must fill a line of their own.
_PREAMBLE = regex.compile(
    rf"""(?: (?:sure|certainly|of\ course|absolutely|okay|(?:great|good)\ question)(?:\ thing)?
          (?: [!,.]\ +i(?:['’]ll|['’]d\ be|\ will|\ can)\ (?:happy|glad|help|rewrite|write|polish|continue)
            [^.!:\n]*[.!:] | ! | [,.](?=\s*here\b) )
        | i['’]d\ be\ (?:happy|glad)\ to\ help\b[^.!:\n]{{0,40}}[.!:]
        | (?:{_HERE}|here\ (?:you\ go|it\ is))[^.:\n]{{0,160}}:(?=\ *\n)
        | here\ (?:you\ go|it\ is):
        | {_HERE}[^.:\n]{{0,80}}?\b{_WORK}\b[^.:\n]{{0,120}}(?::|\.(?=\ *\n))
        | [*_]*(?:{_EDITED}\ {_WORK}|text|answer|continuation|rewrite)[*_]*:[*_]*
        | [*_]*title:[^\n]*\n
        | \*\*[^*\n]+\*\*\ *\n
        | -{{3,}} | ```\w* | (?:\.\.\.|…)
        )\s*""",
    regex.IGNORECASE | regex.VERBOSE | regex.DOTALL,
)
_HEADING = regex.compile(r"^#{1,6} .*\n\s*", regex.MULTILINE)
_BOLD = regex.compile(r"\*\*([^*\n]+)\*\*")
_SIGN_OFF = regex.compile(
    r"\n\s*(?:-{3,}|```|\(?(?:i hope th(?:is|at) helps|let me know if|would you like me|note: i|word count)[^\n]*)\s*$",
    regex.IGNORECASE,
)


def answer(reply: str, given: str, began_inside: Callable[[], bool] = lambda: False) -> tuple[str, bool]:
    """What a reply holds beside thinking, which may be nothing, and whether it held any thinking.

    A chat template may open the block in the prompt, and a reply that ends before it is closed then has no tag.
    `began_inside` is asked about those. So is their wording, unless the `given` text talks in the same way.
    """
    *thoughts, rest = _CLOSES.split(reply)
    if _OPENS.search(rest):
        return "", True
    if thoughts:
        return _AROUND_ANSWER.sub("", rest).lstrip(), True
    if (_MUSING.match(reply.lstrip()) and not _MUSING.search(given)) or began_inside():
        return "", True
    return reply, False


def _without(start: str, text: str) -> str:
    """The text after `start`, if it begins by repeating those words, whatever their case and punctuation."""
    words = plain_words(start)
    if not words or plain_words(text)[: len(words)] != words:
        return text
    return text[word_spans(text)[len(words) - 1][1] :].lstrip()


def strip(reply: str, prompt: str = "", opening: str = "") -> str:
    """The text itself, without what a chat model puts around it, or any echo of what it was given."""
    text = _HEADING.sub("", _without(prompt, reply.strip()))
    if text[:1] in ('"', "“") and _PREAMBLE.match(text, 1):
        text = text[1:].removesuffix('"').removesuffix("”")
    while preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    while sign_off := _SIGN_OFF.search(text):
        text = text[: sign_off.start()].rstrip()
    if text[:1] + text[-1:] in ('""', "“”") and not regex.search('["“”]', text[1:-1]):
        text = text[1:-1]
    return _without(opening, _BOLD.sub(r"\1", text))


def declines(text: str) -> bool:
    """Whether a reply opens by refusing, in English, to do what was asked."""
    return bool(_DECLINES.match(text))


def has_tag(text: str) -> bool:
    """Whether anything in the text opens or closes thinking."""
    return bool(_OPENS.search(text) or _CLOSES.search(text))


def is_part_of_tag(token: str) -> bool:
    """Whether a control token must be spelled out for the thinking to be found."""
    return any(token in tag for tag in _TAGS)


def check_untagged(text: str) -> None:
    """Refuse a text for rewriting if part of its rewrite would pass for thinking."""
    if has_tag(text):
        raise Refusal("the text holds a tag that marks a model's thinking")


def closes_unopened(reply: str) -> bool:
    """Whether a reply ends thinking that nothing in it began."""
    return bool(_CLOSES.search(reply)) and not _OPENS.search(reply)


def ends_open(prompt: str) -> bool:
    """Whether the last thing that a model read was the start of its thinking."""
    return prompt.rstrip().endswith(tuple(_BLOCKS))


def closed(turn: str) -> str:
    """The start of the model's turn in a chat template, followed by what makes the model answer at once."""
    if turn.endswith(_CHOOSES_CHANNEL):
        return turn + _BLOCKS["<|channel|>analysis"]
    unclosed = _CLOSES.split(turn)[-1]
    return turn + "".join(f"\n{end}\n\n" for start, end in _BLOCKS.items() if start in unclosed)
