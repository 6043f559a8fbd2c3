"""Documents as people save them: fastText's lines, plain lines, and CSV and TSV files."""

import pytest

from mljax.data import DataError, DataNotice, limits, load
from mljax.data.summary import summarise

USUAL_NOTICES = "wholly unfamiliar"

FASTTEXT = '__label__b __label__a red fox, "quick"\n\nred hen __label__text\n__label__b\tfox\n'
DOCUMENTS = ['red fox, "quick"', "red hen", "fox"]
LINES = ["12:30 red, fox", "", '"a quote', "null", "Total"]


def documents(data):
    return data.x.origin.corpus.documents.tolist()


@pytest.fixture
def model(write):
    return load(
        write("model.csv", "body,t\nred fox,a\nred hen,b\n"), text="body", tags="t"
    ).encoding


@pytest.mark.parametrize("name", ["d.train", "d.csv"])
@pytest.mark.parametrize("options", [{}, {"text": "text"}])
def test_fasttext(write, name, options):
    data = load(write(name, FASTTEXT), **options)
    assert (data.label_names, documents(data)) == (("a", "b", "text"), DOCUMENTS)
    assert data.y.tolist() == [[1, 1, 0], [0, 0, 1], [0, 1, 0]]


def test_fasttext_gives_what_a_table_does(write, model):
    data = load(write("d.txt", "__label__a red fox\n__label__b red hen\n"))
    assert data.encoding["text"]["vocabulary"] == model["text"]["vocabulary"]
    with pytest.warns(DataNotice, match="Ignored 1 label not seen in training: 'text'"):
        later = load(write("e.txt", FASTTEXT), encoding=model, need_labels=True)
    assert later.y.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_every_marked_word_is_a_label(write):
    data = load(write("d.txt", "__label__1 __label__0 __label__1 a b\n__label__none a b\n"))
    assert (data.label_names, data.y.tolist()) == (("0", "1", "none"), [[1, 1, 0], [0, 0, 1]])


def test_faulty_fasttext_lines(write, monkeypatch):
    with pytest.warns(DataNotice, match="No label is on 1 line, first line 5"):
        assert len(load(write("d.txt", FASTTEXT + "red")).y) == 4
    for label in "__label__", "__label__a,__label__b":
        with pytest.raises(DataError, match=f"line 5: '{label}' is not one label"):
            load(write("d.txt", f"{FASTTEXT}{label} red"))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(DataError, match="It has 3 rows"):
        load(write("d.txt", FASTTEXT))


def test_a_table_may_have_fasttexts_words(write):
    data = load(write("d.tsv", "__label__a\t__label__b\tx\n1\t0\t5\n0\t1\t6\n"), labels=2)
    assert data.x.tolist() == [[5], [6]]


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_fasttext_model_reads_plain_lines(write, end):
    encoding = load(write("d.txt", FASTTEXT)).encoding
    data = load(write("new.txt", "\n".join(LINES) + end), encoding=encoding, keep="text")
    assert (data.y, documents(data), data.kept) == (None, LINES, {"text": LINES})
    assert documents(load(write("new.csv", "id,text\n1,fox\n"), encoding=encoding)) == ["fox"]


def test_another_model_reads_plain_lines_with_a_notice(write, model):
    path = write("new.txt", "\n".join(LINES))
    with pytest.warns(DataNotice, match="every line as a document"):
        assert documents(load(path, encoding=model)) == LINES
    assert documents(load(path, encoding=model, file_format="lines")) == LINES


def test_a_csv_file_of_just_the_text(write, model):
    path = write("new.csv", 'body\nred, fox; hen\n\n"two,\nlines"\n""\nNA\nTotal\n')
    expected = ["red, fox; hen", "", "two,\nlines", "", "NA", "Total"]
    assert documents(load(path, encoding=model)) == expected


def test_a_last_document_may_say_total(write):
    data = load(write("d.csv", "body,t\nred fox,a\nred,b\nTotal,a\n"), text="body", tags="t")
    assert documents(data)[-1] == "Total"


def test_a_file_without_a_header(write):
    options = {"text": "column1", "tags": "column2"}
    with pytest.warns(DataNotice, match="first row looks like data"):
        data = load(write("d.tsv", "red, fox\t3,4,5\nred hen\t\nfox\t27\n"), **options)
    assert (documents(data)[0], data.label_names) == ("red, fox", ("3", "4", "5", "27"))
    with pytest.warns(DataNotice, match="every line as a document"):
        later = load(write("new.tsv", "a, b\nc, d\n"), encoding=data.encoding)
    assert documents(later) == ["a, b", "c, d"]
    with pytest.raises(DataError, match="No column matches 'column2'"):
        load(write("d.tsv", "text\ttags\nred\t3,4\nred\t2\n"), **options)


@pytest.mark.parametrize(
    "texts",
    [
        ['"red fox', "red", 'red hen"'],
        ['"Red" he said', "red", "x"],
        ["red", "red", '"never closed'],
    ],
)
def test_stray_quotes_between_tabs(write, texts):
    path = write("d.tsv", "body\tt\n" + "".join(f"{text}\tx\n" for text in texts))
    with pytest.warns(DataNotice, match="read as part of the text"):
        assert documents(load(path, text="body", tags="t")) == texts
    assert documents(load(path, text="body", tags="t", quotes="none")) == texts
    with pytest.raises(DataError, match=r"line [24]: a quote .*--quotes\) to none"):
        load(path, tags="t")


def test_quoted_fields_between_tabs(write):
    path = write("d.tsv", 'body\tt\n"red ""fox"""\tx\n"red\nhen"\ty\n')
    assert documents(load(path, text="body", tags="t")) == ['red "fox"', "red\nhen"]
    path = write("d.tsv", 'body\tt\nred\tx\n"red\tfox\nhen"\ty\n')
    assert documents(load(path, text="body", tags="t", quotes="double"))[1] == "red\tfox\nhen"


def test_text_beside_an_encoding_must_agree(write, model):
    path = write("new.csv", "title,body\na,red\n")
    assert documents(load(path, encoding=model, text="body")) == ["red"]
    with pytest.raises(DataError, match="The model reads 'body' as text"):
        load(path, encoding=model, text="title")


def test_a_summary_finds_no_fault_with_terms(write):
    rows = "".join(f"{1000 * k},5,the red fox {'ab'[k % 2]},{'xy'[k % 2]}\n" for k in range(4))
    data = load(write("d.csv", "a,b,body,t\n" + rows), text="body", tags="t")
    summary = summarise(data)
    assert summary["text_terms"] == data.x.shape[1] - 2
    assert summary["warnings"] == ["1 constant feature of no use to a learner: 'b'."]


def test_prose_over_several_lines_is_not_taken_for_rows(write):
    rows = '1.5,"Dear all, hello\nthanks, bye",a\n2.5,"all, one\nhello, two, bye\nx, y",b\n'
    assert len(load(write("d.csv", f"n,text,tags\n{rows}"), text="text", tags="tags").y) == 2
