"""Which language a text is in."""

import re

import regex

from mgt_core.data.defence import Defence, visible

ENGLISH = "en"
NAMES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "ca": "Catalan", "cs": "Czech", "da": "Danish", "de": "German",
    "el": "Greek", "en": "English", "es": "Spanish", "et": "Estonian", "fa": "Persian", "fi": "Finnish", "fr": "French",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese",
    "ko": "Korean", "ms": "Malay", "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese",
    "ro": "Romanian", "ru": "Russian", "sk": "Slovak", "sv": "Swedish", "th": "Thai", "tr": "Turkish",
    "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
_CODES = {name.lower(): code for code, name in NAMES.items()} | {
    "ara": "ar", "ces": "cs", "deu": "de", "eng": "en", "fra": "fr", "ita": "it", "jpn": "ja", "kor": "ko",
    "nld": "nl", "pol": "pl", "por": "pt", "rus": "ru", "spa": "es", "tur": "tr", "ukr": "uk", "zho": "zh",
}  # fmt: skip
_UNSTATED = ("unknown", "und", "none", "null", "nan")

_SAMPLE_CHARACTERS = 2000
# Common in English, and no common word of another language.
_TELLING = re.compile(r" (?:the|and|that|with|this|which|from|have|their|they|were|been|you) ")
_CHARACTERS_FOR_EACH = 80
_FEWEST_WORDS = 8
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")


def code_of(name: str) -> str | None:
    """The code that a language column means by de, DE, de-AT, deu or German. None if it names no language."""
    code = re.split(r"[-_ (]", name.strip().lower())[0]
    return None if code in _UNSTATED or not re.fullmatch("[a-z]{2,20}", code) else _CODES.get(code, code)


def language_of(text: str) -> str:
    """An ISO 639 code, judged by the text's start. A few words in Latin letters are too few, and count as English."""
    # An earlier attack may have disguised the text, with accents too.
    sample = Defence().apply(text[:_SAMPLE_CHARACTERS])
    plain, words = visible(sample), len(sample.split())
    if len(_TELLING.findall(plain)) > max(len(sample) / _CHARACTERS_FOR_EACH, 2):
        return ENGLISH
    if words < _FEWEST_WORDS and not _OTHER_SCRIPT.search(sample):
        return ENGLISH
    import py3langid  # takes half a second

    found = str(py3langid.classify(sample)[0])
    return ENGLISH if found != ENGLISH and plain != sample and py3langid.classify(plain)[0] == ENGLISH else found
