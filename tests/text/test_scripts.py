"""Words, sentences and attacks in Chinese, Russian, Indonesian and Arabic. A model wrote these texts."""

import unicodedata

import pytest

import mgt_core
from mgt_core.contracts import count_words, sentences
from mgt_core.text.segment import script_of
from tests.stand_in import attacked

SENTENCES = {
    "Han": ["河边的人们在2019年看到一条小船。", "你们喜欢这座桥吗？", "他说：“我们走吧。”"],
    "Cyrillic": ["А. С. Иванов жил на ул. Мойке с 1990 г. в этом доме.", "Река несёт лодки мимо сада."],
    "Latin": ["Dr. Budi tinggal di Jl. Sudirman sejak 2019.", "Harga apel itu Rp. 5.000 saja."],
    "Arabic": ["هل رأيت النهر في عام ٢٠١٩؟", "قال د. أحمد إن الكتاب هناك في البيت."],
}


def text_in(script):
    return ("" if script == "Han" else " ").join(SENTENCES[script])


def scripts(text):
    return {unicodedata.name(letter).split()[0] for letter in text if letter.isalpha()}


@pytest.mark.parametrize("script", SENTENCES)
def test_sentences_end_where_a_reader_ends_them(script):
    assert (script_of(text_in(script)), sentences(text_in(script))) == (script, SENTENCES[script])


def test_english_stays_latin_under_look_alikes():
    assert script_of(attacked("homoglyph:rate=1", "A poor ace ape copes, as people expect. " * 9)) == "Latin"


@pytest.mark.parametrize("script", SENTENCES)
@pytest.mark.parametrize("name", ["typo", "typo-insert", "typo-delete", "typo-substitute", "typo-transpose"])
def test_typos_are_made_in_the_text_s_own_script(script, name):
    text = text_in(script)
    assert (changed := attacked(f"{name}:rate=0.5", text)) != text
    assert scripts(changed) == scripts(text)


@pytest.mark.parametrize("script", SENTENCES)
@pytest.mark.parametrize("name", ["homoglyph", "diacritic", "zero-width", "whitespace", "number", "insert-paragraphs"])
def test_the_attacks_on_the_surface_change_each_script(script, name):
    text = text_in(script)
    changed = attacked(f"{name}:rate=1", text)
    assert (changed != text) == ((script, name) != ("Han", "diacritic"))
    assert count_words(changed) == pytest.approx(count_words(text), abs=1) or name in ("zero-width", "whitespace")


@pytest.mark.parametrize("language", ["zh", "ru", "id", "ar"])
def test_the_default_refuses_real_texts_and_names_the_way_forward(shared, language):
    records = mgt_core.load_data(shared / f"data/multilingual/{language}.jsonl").records
    assert sum(count_words(record.text) >= 50 for record in records) > 0.9 * len(records)
    [answer] = mgt_core.detect(records[1].text)
    assert answer.verdict is None
    assert "mgt train DATA -d spans:preset=multilingual" in answer.refused
