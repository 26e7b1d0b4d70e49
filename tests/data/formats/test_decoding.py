"""Synthetic sentences in the encodings that people save in. Each is read rightly, or refused with the remedy."""

import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core import load_data
from mgt_core.contracts import InputError
from mgt_core.data.formats import decoding
from tests.data import writers

PLAIN = "The committee met on Monday and agreed to publish the report before the end of the term."
POLISH = "Mówił, że jutro pójdzie do szkoły, chociaż wciąż boli go gardło i nie może się skupić."
RUSSIAN = "Он сказал, что завтра пойдёт в школу, хотя у него всё ещё болит горло."
JAPANESE = "彼はまだ喉が痛いけれど、明日は学校に行くと言っていました。"
SAMPLES = [
    ("cp1250", POLISH),
    ("cp1250", "Říkal, že zítra půjde do školy, přestože ho ještě pořád bolí v krku."),
    ("cp1250", "Azt mondta, hogy holnap elmegy az iskolába, bár erősen fáj a torka, és előbb pihenni szeretne."),
    ("cp1251", RUSSIAN),
    ("cp1251", "Привет мир"),
    ("cp1253", "Είπε ότι αύριο θα πάει στο σχολείο, αν και ο λαιμός του πονάει ακόμη."),
    ("cp1254", "Boğazı hâlâ ağrıdığı halde yarın okula gideceğini ve sınava çalışacağını söyledi."),
    ("cp1252", "Dijo que mañana irá a la escuela, aunque todavía le duele la garganta. ¿Y el niño?"),
    ("cp1252", "Il a dit qu’il irait à l’école demain, même si sa gorge était très irritée."),
    ("cp1252", "Ele disse que amanhã vai à escola, mas a irmã não tem condições de ir."),
    ("cp1252", "Er sagte, er gehe morgen früh zur Schule, obwohl er über große Übelkeit klagt."),
    ("cp1252", "The board raised an important question—which policy works best?"),
    *(("cp1252", f"{PLAIN} {more}") for more in ("It’s “done”.", "At the café.", "It cost £5.", "A naïve plan…")),
    *(("cp1252", f"{PLAIN} {more}") for more in ("In São Paulo.", "Only ½ came.", "Ask Mr Müller — or not.")),
    ("shift_jis", JAPANESE),
    ("gbk", "他说虽然嗓子还疼，但是明天会去学校上课。"),
    *((name, text) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32") for text in (PLAIN, POLISH, RUSSIAN)),
    ("utf-16", JAPANESE),
]


def written(path, content):
    path.write_bytes(content)
    return path


def texts(data, **options):
    return [record.text for record in load_data(data, **options)]


@pytest.mark.parametrize(("encoding", "text"), SAMPLES, ids=lambda value: ascii(value)[-16:])
@pytest.mark.parametrize(("before", "copies"), [(0, 1), (0, 300), (300, 1)], ids=["short", "long", "mostly ascii"])
def test_tables_and_documents_are_read_rightly(tmp_path, encoding, text, before, copies):
    rows = [PLAIN] * before + [text] * copies
    table = "id;text;label\r\n" + "".join(f"{number};{row};0\r\n" for number, row in enumerate(rows))
    assert texts(written(tmp_path / "a.csv", table.encode(encoding))) == rows
    said = []
    assert writers.read(written(tmp_path / "a.txt", "\r\n".join(rows).encode(encoding)), said.append) == "\n".join(rows)
    assert ["--encoding" in warning for warning in said] == ([] if encoding.startswith("utf") else [True])


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16-be", "ネットワーク"),
        ("euc_jp", "ヘッダ"),
        ("iso8859-2", POLISH),
        ("cp1252", f"{PLAIN} Ask señor Müller — or not."),
        ("cp1250", f"{PLAIN} Mówił, że"),
    ],
)
def test_too_little_to_tell_by_is_never_misread(tmp_path, encoding, text):
    file = written(tmp_path / "a.txt", text.encode(encoding))
    try:
        outcome = writers.read(file, print)
    except InputError as error:
        outcome = str(error)
    assert outcome == text or "--encoding" in outcome
    assert writers.read(file, print, encoding) == text


def test_two_polish_words_are_enough(tmp_path):
    assert texts(written(tmp_path / "a.csv", 'text,label\n"Mówił, że",0\n'.encode("cp1250"))) == ["Mówił, że"]


@pytest.mark.parametrize(("encoding", "text"), [("utf-8", "é"), ("utf-8", "字"), ("cp1250", POLISH)])
@pytest.mark.parametrize("start", [decoding.MIB - 1, 2 * decoding.MIB + 5])
def test_a_file_may_be_ascii_for_longer_than_one_block(tmp_path, encoding, text, start):
    whole = ((PLAIN + "\n") * 30_000)[:start] + text + " " + PLAIN
    file = written(tmp_path / "a.txt.gz", gzip.compress(whole.encode(encoding), 1))
    assert writers.read(file, print)[start:] == whole[start:]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "cp1250", "utf-16"])
def test_a_large_file_is_streamed(encoding):
    stream = io.BytesIO(((POLISH + "\n") * 100_000).encode(encoding, "ignore"))
    lines = decoding.lines(decoding.Source(stream, "a.csv", 1, None, print))
    next(lines)
    assert stream.tell() <= 4 * decoding.MIB


@given(st.text().filter(lambda text: "\0" not in text and not text.startswith("\ufeff")), st.integers(1, 9))
def test_utf_8_is_always_read_as_that(text, copies):
    content = (f"text,label\n{text}" * copies).encode()
    found = decoding.whole(decoding.Source(io.BytesIO(content), "a.csv", len(content), None, pytest.fail))
    assert found == io.TextIOWrapper(io.BytesIO(content), "utf-8").read()


@pytest.mark.parametrize("text", ["It’s “done”.", RUSSIAN])
def test_one_bad_byte_does_not_garble_a_utf_8_file(tmp_path, text):
    file = written(tmp_path / "a.tsv", f"text\n{text}\n".encode() + b"caf\xe9 \xb3\n" + f"{text}\n".encode())
    with pytest.raises(InputError, match="--encoding utf-8"):
        load_data(file)
    dataset = load_data(file, encoding="utf-8")
    assert ([record.text for record in dataset], [item.where for item in dataset.skipped]) == ([text] * 2, ["line 3"])


def test_a_named_encoding_is_used_for_all_but_the_unicode_files(tmp_path):
    for name, encoding in (("a", "cp852"), ("b", "utf-8"), ("c", "utf-16")):
        written(tmp_path / f"{name}.txt", POLISH.encode(encoding))
    assert texts(tmp_path, encoding="cp852") == [POLISH] * 3
    assert texts(written(tmp_path / "d.txt", JAPANESE.encode("iso2022_jp")), encoding="iso2022_jp") == [JAPANESE]
