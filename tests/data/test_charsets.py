import codecs
import random

import pytest

from mljax.data import DataError, DataNotice, load

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
# Names that are unlike prose, or that look like a declaration of the encoding.
NAMES = [
    *("€uro", "™", "ÅÄÖ", "m²", "★☆", "─┼─", "?!?", "`x`", "鬱", "身長", "ｶﾀｶﾅ", "высота"),
    *("גובה", "🎉🔥", "👨\u200d👩\u200d👧", "charset=cp1252", "coding: latin-1"),
]


@pytest.mark.parametrize("charset", UNICODE)
def test_unicode_is_read_whatever_it_says(write, charset):
    rng = random.Random(0)
    for _ in range(100):
        names = rng.sample(NAMES, rng.randint(1, 4))
        text = ",".join([*names, "l\n"]) + ("1," * len(names) + "1\n") * rng.choice([1, 2, 400])
        data = load(write("d.csv", text.encode(charset)), labels="l")
        assert data.feature_names == tuple(names)


@pytest.mark.parametrize("charset", UNMARKED)
@pytest.mark.parametrize("name", ["size", "höhe", "высота", "身長", "上下上下", "કદ" * 9, "たかさ"])
@pytest.mark.parametrize("rows", ["1,1", "1.5,1\r\n2.5,0\r\n", "1,1\n" * 400], ids=len)
def test_wide_text_without_a_mark_needs_its_charset(read, charset, name, rows):
    raw = f"{name},l\n{rows}".encode(charset)
    with pytest.raises(DataError, match=r"without a byte-order mark.*--charset"):
        read("d.csv", raw, labels="l")
    assert read("d.csv", raw, labels="l", charset=charset).feature_names == (name,)


@pytest.mark.parametrize("charset", UNMARKED)
def test_so_does_wide_text_whose_only_ascii_is_its_line_breaks(write, charset):
    path = write("d.txt", (("こんにちは" * 100 + "\n") * 2).encode(charset))
    with pytest.raises(DataError, match=r"without a byte-order mark.*--charset"):
        load(path, file_format="lines")


@pytest.mark.parametrize(
    "text",
    [
        "a\0,l\n1,1\n2,0\n",
        "a,l\n1,1\n2,0\n" + "\0" * 500,
        "a,l\n1\0,1\n2,0\0\n" + "3,1\n" * 200,
    ],
    ids=["one", "padding", "a few"],
)
def test_stray_zero_bytes_are_ignored(read, text):
    data = read("d.csv", text, labels="l")
    assert (data.feature_names, data.x[:2].tolist()) == (("a",), [[1], [2]])


def test_a_zero_byte_on_every_line_is_ignored_once_the_charset_is_named(read):
    text = "a,l\0\n1,1\0\n2,0\0\n"
    with pytest.raises(DataError, match=r"It has zero bytes.*--charset"):
        read("d.csv", text, labels="l")
    assert read("d.csv", text, labels="l", charset="utf-8").x.tolist() == [[1], [2]]


@pytest.mark.parametrize("name", ["é", "ÉTÉ", "€", "m²"])
@pytest.mark.parametrize("end", ["", "\n", "\n\0\0\0\0"])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_a_tiny_windows_1252_file_is_not_taken_for_utf_16(read, name, end, mark):
    with pytest.warns(DataNotice, match="Windows-1252"):
        data = read("d.csv", mark + f"{name},l\n1,1{end}".encode("cp1252"), labels="l")
    assert data.feature_names == (name,)


def test_an_accent_at_the_end_of_a_long_file_counts(write):
    text = "a,t\n" + "1,tea\n" * 20_000 + "2,café\n"
    assert load(write("d.csv", text), tags="t").label_names == ("café", "tea")
    with pytest.warns(DataNotice, match="Windows-1252"):
        assert load(write("d.csv", text.encode("cp1252")), tags="t").label_names == ("café", "tea")


def test_one_czech_word_gets_a_notice(read):
    raw = "a,tags\n1,těžký\n2,lehký\n".encode("cp1250")
    with pytest.warns(DataNotice, match="Windows-1252.*--charset"):
        read("d.csv", raw, tags="tags")
    assert read("d.csv", raw, tags="tags", charset="cp1250").label_names == ("lehký", "těžký")


@pytest.mark.parametrize("end", ["", "\n"])
def test_bytes_that_fit_no_encoding_need_their_charset(read, end):
    raw = f"高さ、幅,l\n1,1{end}".encode("shift_jis")
    with pytest.raises(DataError, match=r"not Unicode or Windows-1252.*--charset"):
        read("d.csv", raw, labels="l")
    with pytest.raises(DataError, match="line 1 is not utf-8 text"):
        read("d.csv", raw, labels="l", charset="utf-8")
    assert read("d.csv", raw, labels="l", charset="shift_jis").feature_names == ("高さ、幅",)


@pytest.mark.parametrize("charset", UNICODE)
@pytest.mark.parametrize("text", ["", "\n"])
def test_an_empty_file_is_called_empty(read, charset, text):
    with pytest.raises(DataError, match="It is empty"):
        read("d.csv", text.encode(charset), labels="l")
