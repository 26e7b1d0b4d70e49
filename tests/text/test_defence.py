"""The samples here are synthetic. Letters that could be mistaken for others are written as escapes."""

import json
import string
from collections import Counter

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from mgt_core.contracts import HUMAN
from mgt_core.data.dataset import load_example
from mgt_core.text.defence import Defence
from mgt_core.workflows.attack import SAMPLE_TEXT
from tests.stand_in import attacked

defend = Defence().apply
TRICKY = (
    "aeoxdBHI 1.\n\u0430\u0435\u043e\u0441\u0436\u0412\u0406\u03b1\u03bf\u0394\u039d\u0585\u05e1\u0627\u0915\u0e01"
    "\u200b\u200c\u200d\u202e\ufe0f\u00ad\u0301\u0308\u034f\u20e3\ufb01\uff41\U0001d41a\u0261\u0254\u212a👩❤文"
)
REAL = [
    "Сегодня у нас в парке тихо, а о шуме и речи нет: XX век, BBC с CNN, 1990 г. Ёлка и йод.",
    "Він і вона їхали до Києва, а ми ні.",
    "Η Ελλάδα και το ΝΑΤΟ. Ο Νίκος θέλει να πάει σαν φίλος, OK;",
    "من می\u200cخواهم کتاب\u200cها را بخوانم. \u202bسلام\u202c ABC\u200f",
    "क्\u200dष और क्\u200cष, \u095b\u0930\u093e \u0915\u093c",
    "L’été, où es-tu\u202f? Un cœur naïf, «\u00a0déjà\u00a0» vu…",
    "你好，世界（ＡＢＣ）。我用iPhone手机；葛\U000e0100城",
    "ภาษา\u200bไทย",
    "👨‍👩‍👧 👩🏽‍💻 ❤️ 🏳️‍🌈 ❤️‍🔥 1️⃣ 🏴\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
    "It has x² and ½ of Brand™ … “quoted” — fine.",
    "The TNFα level and the α helix, with ΔT, Δv, 5 μm, σ = 3, ρgh and hν for any 𝑥 in ℝ.",
    "Işık ılık değil. The word /ɡʊd/ has no /ɔ/.",
    "She wrote that the sign said «у нас с вами один дом» and nothing more.",
    "Tamazi\u0263t d a\u0263rum. B\u028brk\u0129na k\u0269ban\u028b.",
    "Say /b\u026at/ or /h\u0251t/, \u211dn and \u2113p, Henry \u2164",
    "PDF\u200cها ۱۴۰۲ ه\u200d അവന്\u200d",
    "Это слово: решении.nВ конце.",
]


@settings(max_examples=1500)
@given(st.text(TRICKY, max_size=14) | st.text(), st.sampled_from([(), ("accents", "whitespace")]))
def test_it_is_idempotent_and_reports_every_change(text, also):
    once = Defence(also).apply(text, changes := Counter())
    assert Defence(also).apply(once) == once
    assert bool(changes) == (once != text)


@given(st.text(string.printable), st.sampled_from(REAL))
def test_ascii_words_stay_whatever_stands_around_them(text, other):
    assert defend(text) == text
    assert defend(f"{other} {text} {other}").count(text) >= 1


@pytest.mark.parametrize("text", REAL)
def test_real_writing_stays_intact(text):
    assert defend(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("th\u0456\u0455 \u0456\u0455 my \u0501\u0585g and \u04bbis \u0458ob", "this is my dog and his job"),
        ("\u0406 \u0430m \u0430 \u0441\u043e\u0440, \u0399\u0422 is", "I am a cop, IT is"),
        ("a c\u03b1t h\u03b1s \u03b1 ne\u03bder l\u03bfw", "a cat has a never low"),
        ("\u13aa \u0261ood g\u05e1od \u212aing", "A good good King"),
        ("\ufb01ne ｆｕｌｌ 𝐛𝐨𝐥𝐝 ｗord", "fine full bold word"),
        ("\ufeffso\u00adft\u2061 \u202eturn\u202c v\ufe0fs t\U000e0041ag a\u200db 1\ufe0f", "soft turn vs tag ab 1"),
        ("wi\u04cf\u04cf \u2170n \u217dat", "will in cat"),
        ("\u0251 \u0261ood c\u0251t \u0259", "a good cat \u0259"),
        ("𝐛𝐨𝐥𝐝 ｆｕｌｌ" + " word" * 9 + " 中", "bold full" + " word" * 9 + " 中"),
        ("one\u200e" + " word" * 70 + " \u05d0", "one" + " word" * 70 + " \u05d0"),
        ("e\u200b\u0301", "é"),
        ("пpивeт, кaк нaш гopoд", "привет, как наш город"),
        ("👩\u200b\u200d\u200b💻\u200d x", "👩‍💻 x"),
    ],
)
def test_it_undoes_disguises_that_our_own_attacks_never_use(text, expected):
    assert defend(text) == expected


@pytest.mark.parametrize(
    "spec",
    [
        *("homoglyph:rate=1", "homoglyph", "zero-width", "zero-width:place=in-word,rate=1"),
        "homoglyph:rate=1+zero-width:place=after-character,rate=1",
    ],
)
def test_it_restores_real_english(spec):
    texts = [record.text for record in load_example() if record.label == HUMAN]
    assert [defend(attacked(spec, text)) for text in texts] == texts


@pytest.mark.parametrize(
    "text", ["هذا كتاب جديد عن المدينة، وفيه صور", "यह एक नई किताब है, और अच्छी है।", REAL[0], REAL[2]]
)
def test_it_undoes_zero_width_in_other_scripts(text):
    assert {defend(attacked("zero-width:rate=1", text, seed=seed)) for seed in range(9)} == {text}


@pytest.mark.parametrize("odd", sorted(set(TRICKY)), ids=ascii)
def test_no_run_of_one_character_takes_a_pass_for_each(odd, monkeypatch):
    passes, real = [], Defence._pass
    monkeypatch.setattr(Defence, "_pass", lambda *given: passes.append(1) or real(*given))
    for start in ("a", "\u0436", "👩", "\u0627"):
        defend(f"{start}{odd * 50}a")
    assert len(passes) <= 4 * 4


def test_synonyms_stay_and_accents_and_whitespace_go_only_if_asked():
    for name in ("synonym", "diacritic", "vertical-tab"):
        assert defend(text := attacked(name, SAMPLE_TEXT)) == text != SAMPLE_TEXT
    assert Defence(("accents", "whitespace")).apply(attacked("diacritic+vertical-tab", SAMPLE_TEXT)) == SAMPLE_TEXT
    assert Defence(("accents",)).apply(REAL[0]) == REAL[0]


def test_it_restores_every_word_of_real_news_under_the_full_table(shared):
    lines = (shared / "data/humans/news.jsonl").read_text("utf-8").split("\n")[:300]
    texts = [json.loads(line)["text"] for line in lines]
    assert [defend(attacked("homoglyph:rate=1", text)) for text in texts] == texts


def test_it_alters_no_russian_letter_outside_mixed_words(shared):
    word, mixed = regex.compile(r"\p{L}+"), regex.compile(r"(?=.*\p{Latin})(?=.*\p{Cyrillic})")
    texts = [
        json.loads(line)["text"] for line in (shared / "data/multilingual/ru.jsonl").read_text("utf-8").splitlines()
    ]
    pairs = [
        pair
        for t in texts
        for pair in zip(word.findall(regex.sub(r"\p{Cf}", "", t)), word.findall(defend(t)), strict=True)
    ]
    assert len(pairs) > 10_000
    assert [old for old, new in pairs if old != new and not mixed.match(old)] == []
