import codecs
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

from mljax.data import DataError, DataNotice, load
from mljax.data.readers import delimited

CLEAN = "höhe,colour,price,tag_a,tag_b\n1.5,red,1234.5,1,0\n-2.25,blué,20,0,1\n3,red,0.5,1,1\n"
X = [[1.5, 1, 1234.5], [-2.25, 0, 20], [3, 1, 0.5]]
Y = [[1, 0], [0, 1], [1, 1]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def spelled(yes, no):
    words = {"1": yes, "0": no}
    return re.sub(r"(?m)([01]),([01])$", lambda m: f"{words[m[1]]},{words[m[2]]}", CLEAN)


def assert_clean(data):
    assert (data.x.tolist(), data.y.tolist()) == (X, Y)
    assert data.feature_names == ("höhe", "colour=red", "price")
    assert data.label_names == ("tag_a", "tag_b")


SAVED = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "Excel's sep line": "sep=;\n" + GERMAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n") + ",,,,\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "all quoted": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "last separators": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "TRUE and FALSE": spelled("TRUE", "FALSE"),
    "yes and no": spelled("Yes", "no"),
    "±1": spelled("+1", "-1"),
    "1.0 and 0.0": spelled("1.0", "0.0"),
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(read, how):
    assert_clean(read("d.csv", SAVED[how], labels=-2))


@pytest.mark.parametrize("labels", ["tag_a,tag_b", -2])
@pytest.mark.parametrize("body", [CLEAN, GERMAN])
@pytest.mark.parametrize("title", ["Survey, spring\n\n", "Survey{0}{0}{0}{0}\nYear{0}2024\n"])
def test_a_title_is_skipped_with_a_notice(read, title, body, labels):
    with pytest.warns(DataNotice, match="Took line 3 as the header"):
        assert_clean(read("d.csv", title.format(body[4]) + body, labels=labels))


def test_the_header_option_skips_anything(read):
    assert_clean(read("d.csv", '"Odd" title,a,b,c,d\n' + CLEAN, labels=-2, header=2))


def test_a_row_of_totals_is_left_out(read):
    with pytest.warns(DataNotice, match="line 5, a row of totals"):
        assert_clean(read("d.csv", CLEAN + "Total,,1255,2,2\n", labels=-2))
    category = read("d.csv", "kind,l\ntotal,1\npartial,0\ntotal,0\n", labels="l")
    assert category.x.tolist() == [[1], [0], [1]]


def test_a_file_without_a_header_loses_no_row(read):
    rows = CLEAN.partition("\n")[2]
    assert read("d.csv", rows, labels=-2, header=0).x.tolist() == X
    with pytest.warns(DataNotice, match="first row looks like data"):
        assert read("d.csv", rows, labels=-2).x.tolist() == X


@pytest.mark.parametrize(
    "labels",
    ["tag_b, tag_a", ["TAG_A", "tag_b"], "tag_*", re.compile("^tag"), -2, "-2", "last:2"],
)
def test_ways_to_name_the_labels(read, labels):
    assert_clean(read("d.csv", CLEAN, labels=labels))


@pytest.mark.parametrize("labels", [1, "1", "first:1"])
def test_labels_first(read, labels):
    assert read("d.tsv", "l\ta\n1\t2\n", labels=labels).label_names == ("l",)


@pytest.mark.parametrize(
    "cell", ["sport;news", " news | sport |", '"sport, news"', "\"['sport', 'news']\""]
)
def test_a_column_of_tags(read, cell):
    data = read("d.csv", f"a,topics\n1,{cell}\n2,\n3,art\n", tags="topics")
    assert data.label_names == ("art", "news", "sport")
    assert data.y.tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]


def test_numbered_tags_are_not_decimals(read):
    data = read("d.csv", "a;t\n1.5;2,10\n2;2\n", tags="t")
    assert (data.label_names, data.y.tolist()) == (("2", "10"), [[1, 1], [1, 0]])


@pytest.mark.parametrize(
    ("text", "options", "doubt", "answer", "x"),
    [
        (
            'a,l\n"1,234",1\n',
            {"labels": "l"},
            "'1,234' in 'a' is ambiguous",
            {"decimal": "."},
            1234,
        ),
        ("a;l\n1,234;1\n", {"labels": "l"}, "ambiguous", {"decimal": ","}, 1.234),
        ("a;l\n1.234;1\n", {"labels": "l"}, "ambiguous", {"decimal": ","}, 1234),
        ("a,t\n7,x y\n", {"tags": "t"}, "one tag or several", {"tag_separator": " "}, 7),
        ("a,t\n7,x;y|z\n", {"tags": "t"}, "either could separate", {"tag_separator": "|"}, 7),
        ("a,l\n7,1\n", {}, "Which columns are labels", {"labels": "l"}, 7),
        ("a,,l\n7,2,1\n8,3,0\n", {"labels": -1}, "Which line", {"header": 1}, 7),
        ("Poll,2024\na,l\n7,1\n8,0\n", {"labels": -1}, "title", {"header": 2}, 7),
        ("a,l\n3G,1\n4G,0\n", {"labels": "l"}, "'3G' in 'a' is not", {"nominal": "a"}, 0),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, options, doubt, answer, x):
    flag = next(iter(answer)).replace("_", "-")
    with pytest.raises(DataError, match=f"{doubt}.*--{flag}"):
        read("d.csv", text, **options)
    assert read("d.csv", text, **options, **answer).x[0, 0] == x


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a;b;l\n1.234;0.5;1", 1.234),
        ("a;b;l\n1,234;0,5;1", 1.234),
        ('a,b,l\n"1,234",0.5,1', 1234),
        ("a;b;l\n1.234,0;0,5;1", 1234),
    ],
)
def test_another_column_can_confirm_what_the_delimiter_suggests(read, text, first):
    assert read("d.csv", text, labels="l").x.tolist() == [[first, 0.5]]


@pytest.mark.parametrize(
    "text",
    [
        *("a;b;l\n1.250;3,4;1", "a\tb\tl\n1.250\t3,4\t1", 'a,b,l\n1.250,"3,4",1'),
        *('a,b,l\n"1,250","3,4",1', "a;b;l\n1,250;3.4;1"),
    ],
)
def test_a_list_or_a_version_sets_no_other_columns_decimal_mark(read, text):
    with pytest.raises(DataError, match=r"'1.250' in 'a' is ambiguous.* '3.4' in 'b'.*decimal="):
        read("d.csv", text, labels="l")


def test_a_column_is_judged_on_all_its_rows(read, monkeypatch):
    monkeypatch.setattr(delimited, "_FIELDS_AT_A_TIME", 1)
    rows = "".join(f"{i};{i % 2}\n" for i in range(40))
    data = read("d.csv", f"a;l\n1.000;1\n{rows}0,5;0\n", labels="l")
    assert data.x[:, 0].tolist() == [1000, *range(40), 0.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2.25", "about 2", "line 3: 'about 2' in 'höhe' is not a number"),
        ("-2.25", "1_0", "line 3: '1_0' in 'höhe' is not a number"),
        ("-2.25", '"2,25"', "both a decimal point.*and a decimal comma, '2,25' in 'höhe'"),
        ("-2.25", "1e999", "line 3: 'höhe' is infinite"),
        *(("-2.25", gap, "in 'höhe', first at line 3") for gap in ("", "NA", "nan", "#DIV/0!")),
        ("blué", "", "1 missing value .* in 'colour'"),
        ("0.5,1,1\n", "0.", "line 4: expected 5 fields .* found 3"),
        ("blué", "dark, blue", "line 3: expected 5 fields .* found 6"),
        ("20,0,1", '20,0,"1', "line 3: a quote is misplaced or not closed"),
        ("20,0,1", "20,0,maybe", "line 3: 'maybe' in 'tag_b' is not a label value"),
        ("20,0,1", "20,0,0.5", "line 3: the label 'tag_b' has the value 0.5"),
        ("20,0,1", "20,-1,1", "mix 0.*with -1"),
        ("20,0,1", "20,0,", r"missing in 'tag_b' \(line 3\)"),
        ("price", "colour", "Two columns are named 'colour'"),
        ("tag_b", "tag_c", "No column matches 'tag_b'"),
        (CLEAN.partition("\n")[2], "", "no rows"),
        (CLEAN, " \n", "is empty"),
    ],
)
def test_errors_name_the_line_and_the_cause(read, old, new, message):
    with pytest.raises(DataError, match=message):
        read("d.csv", CLEAN.replace(old, new), labels="tag_a,tag_b")


def test_identifiers_free_text_and_dates_are_left_out(read):
    rows = [
        f'{i},{900 + 7 * i},u{i},"some words,\non row {i}",'
        f"2024-01-0{i % 2 + 1},{i * i},{'ab'[i % 2]},1"
        for i in range(8)
    ]
    text = "\n".join([",userId,code,review,day,age,group,l", *rows])
    left_out = r"'Unnamed: 0', 'userId', 'code' \(identifiers\); 'review' \(free text\); 'day'"
    with pytest.warns(DataNotice, match=left_out):
        assert read("d.csv", text, labels="l").feature_names == ("age", "group=b")
    options = {"drop": ["Unnamed*", "code", "review"], "numeric": "userId", "nominal": "day"}
    kept = read("d.csv", text, labels="l", **options).feature_names
    assert kept == ("userId", "day=2024-01-02", "age", "group=b")


def test_categories_keep_their_spelling(read):
    data = read("d.csv", "zip,area,l\n01,NA,1\n1,EU,0\n2,None,0\n", labels="l", nominal="zip")
    assert data.feature_names == ("zip=01", "zip=1", "zip=2", "area=EU", "area=NA", "area=None")


def test_a_quoted_cell_is_kept_as_it_is(read):
    assert read("d.csv", '"5"" ,wide" ,l\n1,1\n', labels="l").feature_names == ('5" ,wide',)


def test_likely_slips_in_typing_get_a_notice(read):
    with pytest.warns(DataNotice, match="'Red', 'red'; they are separate categories"):
        read("d.csv", "c,l\nred,1\nRed,0\nred,1\n", labels="l")
    with pytest.warns(DataNotice, match="'news', 'news.'; they are separate labels"):
        read("d.csv", "a,t\n1,news\n2,news.\n", tags="t")


def test_windows_1252_is_read_with_a_notice(read):
    with pytest.warns(DataNotice, match="Windows-1252.*--charset"):
        assert_clean(read("d.csv", CLEAN.encode("cp1252"), labels=-2))


def test_other_scripts_need_their_charset(read):
    raw = "высота,l\n1,1\n".encode("cp1251")
    with pytest.warns(DataNotice, match="Windows-1252.*--charset"):
        read("d.csv", raw, labels="l")
    assert read("d.csv", raw, labels="l", charset="cp1251").feature_names == ("высота",)


def test_a_data_frame():
    frame = pd.DataFrame(
        {
            "id": [11, 12, 13],
            "n": pd.array([1, None, 3], "Int64"),
            "size": pd.Categorical(["s", "l", "s"], ["s", "m", "l"]),
            "member": [True, False, True],
            "text number": ["1.5", "2", "3"],
            "day": pd.to_datetime(["2024-01-01"] * 3),
            "tags": [["b", "a;c"], [], {"b"}],
        }
    )
    with pytest.warns(DataNotice, match=r"'id' \(identifiers\); 'day' \(dates\)"):
        data = load(frame, tags="tags", missing="keep")
    assert data.feature_names == ("n", "size=s", "size=m", "size=l", "member", "text number")
    expected = [[1, 1, 0, 0, 1, 1.5], [np.nan, 0, 0, 1, 0, 2], [3, 1, 0, 0, 1, 3]]
    np.testing.assert_array_equal(data.x, expected)
    assert (data.label_names, data.y.tolist()) == (("a;c", "b"), [[1, 1], [0, 0], [0, 1]])
    with pytest.raises(DataError, match="in 'n', first at row 2"):
        load(frame, tags="tags")


def test_a_row_of_empty_cells_is_left_out_with_a_notice(read):
    with pytest.warns(DataNotice, match="1 row of empty cells, first at line 3"):
        assert_clean(read("a.csv", CLEAN.replace("\n-", "\n,,,,\n-") + ",,,,\n", labels="tag_*"))


@pytest.mark.parametrize("kind", [list, tuple, set, np.array])
@pytest.mark.parametrize("names", [("x", "y z"), (1, 20)])
def test_tags_as_pandas_saves_any_collection(read, kind, names):
    tags = [kind(names), kind(names[:1]), kind([])]
    data = read("a.csv", pd.DataFrame({"a": [1, 2, 3], "t": tags}).to_csv(index=False), tags="t")
    assert data.label_names == tuple(map(str, names))
    assert data.y.tolist() == [[1, 1], [1, 0], [0, 0]]


def test_brackets_in_a_plain_tag_are_kept(read):
    assert read("a.csv", "a,t\n1,(none)\n2,{b}\n", tags="t").label_names == ("(none)", "{b}")
