import inspect
import pydoc
import re
import subprocess
import sys

import pytest

from mljax.data import DataNotice, load

KEYWORDS = [
    *("sparse", "test", "sparse_labels"),
    *("labels", "tags", "tag_separator", "merge_by", "xml", "labels_file"),
    *("labels_key", "labels_sheet", "missing", "missing_labels", "unknown_label", "groups"),
    *("text", "keep", "drop", "nominal"),
    *("numeric", "encoding", "need_labels", "file_format", "charset", "delimiter", "quotes"),
    *("decimal", "header", "sheet", "x_var", "y_var", "orientation", "index_base", "label_base"),
]


def test_the_signature_lists_every_keyword():
    source, *keywords = inspect.signature(load).parameters.values()
    assert [p.name for p in (source, *keywords)] == ["source", *KEYWORDS]
    for parameter in keywords:
        assert parameter.kind is parameter.KEYWORD_ONLY
        assert parameter.default is (False if "bool" in str(parameter.annotation) else None)


def test_the_docstring_describes_every_keyword():
    arguments = inspect.getdoc(load).partition("\nArgs:\n")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^    (\S+): \S", arguments) == ["source", *KEYWORDS]
    assert "**options" not in pydoc.render_doc(load)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"load\(\) got an unexpected keyword argument 'lables'"):
        load("digits", lables=3)


@pytest.mark.parametrize(
    ("name", "contents", "option"),
    [
        ("d.jsonl", '{"a": 1, "l": 1}', {"header": 2}),
        ("d.jsonl", '{"a": 1, "l": 1}', {"delimiter": ";"}),
        ("d.csv", "a,l\n1,1", {"index_base": 0}),
    ],
)
def test_an_option_for_another_format_gets_a_notice(read, name, contents, option):
    with pytest.warns(DataNotice, match=f"Ignored {next(iter(option))}="):
        assert read(name, contents, labels="l", **option).x.tolist() == [[1]]


def test_the_flags_are_made_without_a_heavy_library():
    script = """
import sys, mljax.cli
assert not {"numpy", "pydantic", "charset_normalizer", "pyarrow", "openpyxl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
