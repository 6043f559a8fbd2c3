import inspect
import pydoc
import re
import subprocess
import sys

import pytest

from mljax.data import load

KEYWORDS = [
    *("sparse", "test", "labels", "tags", "tag_separator", "xml", "missing", "missing_labels"),
    *("groups", "drop", "nominal"),
    *("numeric", "encoding", "need_labels", "file_format", "charset", "delimiter", "decimal"),
    *("header", "x_var", "y_var", "orientation", "index_base", "label_base"),
]


def test_the_signature_lists_every_keyword():
    source, *keywords = inspect.signature(load).parameters.values()
    assert [p.name for p in (source, *keywords)] == ["source", *KEYWORDS]
    for parameter in keywords:
        assert parameter.kind is parameter.KEYWORD_ONLY
        assert parameter.default is (False if parameter.annotation is bool else None)


def test_the_docstring_describes_every_keyword():
    arguments = inspect.getdoc(load).partition("\nArgs:\n")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^    (\S+): \S", arguments) == ["source", *KEYWORDS]
    assert "**options" not in pydoc.render_doc(load)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"load\(\) got an unexpected keyword argument 'lables'"):
        load("digits", lables=3)


def test_the_flags_are_made_without_a_heavy_library():
    script = """
import sys, mljax.cli
assert not {"numpy", "pydantic", "charset_normalizer"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
