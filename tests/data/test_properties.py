"""Random data sets through the text readers, and damaged files through all of them."""

import csv
import io
import random
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mljax.data import DataError, DataNotice, load

# Each example overwrites the one file, so sharing the fixture is safe.
examples = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
words = st.text("ab é'\"\\%,;{}|", max_size=5).map(lambda text: f"w{text}w".replace("  ", " _"))


@st.composite
def data_sets(draw):
    """Columns of numbers, then one of three categories, then labels."""
    n, d, count = (draw(st.integers(1, most)) for most in (6, 4, 3))
    finite = st.floats(allow_nan=False, allow_infinity=False)
    numbers = draw(arrays(float, (n, d), elements=st.just(0.0) | finite))
    y = draw(arrays(int, (n, count), elements=st.integers(0, 1)))
    names = [f"{draw(words)}{j}" for j in range(d + 1 + count)]
    categories = [f"{k}{draw(words)}" for k in "abc"]
    codes = draw(arrays(int, n, elements=st.integers(0, 2)))
    return names, numbers, categories, codes, y


@examples
@given(data_sets(), st.randoms())
def test_arff_round_trip(read, data_set, rng):
    names, numbers, categories, codes, y = data_set
    d, count = numbers.shape[1], y.shape[1]

    def quoted(text):
        mark = rng.choice("'\"")
        return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark

    orders = [rng.choice(["01", "10"]) for _ in range(count)]
    kinds = ["numeric"] * d + [f"{{{','.join(v)}}}" for v in (map(quoted, categories), *orders)]
    omitted = ["0.0"] * d + [categories[0]] + [order[0] for order in orders]
    lines = [f"@relation 'r: -C -{count}'"]
    lines += [f"@attribute {quoted(n)} {kind}" for n, kind in zip(names, kinds, strict=True)]
    lines.append("@data")
    for row, code, labels in zip(numbers.tolist(), codes, y, strict=True):
        plain = [*map(repr, row), categories[code], *map(str, labels)]
        texts = [quoted(text) if j == d else text for j, text in enumerate(plain)]
        entries = [f"{j} {text}" for j, text in enumerate(texts) if plain[j] != omitted[j]]
        lines.append(rng.choice([",".join(texts), "{" + ",".join(entries) + "}"]))
    data = read("d.arff", rng.choice(["\n", "\r\n"]).join(lines))
    np.testing.assert_array_equal(data.x, np.c_[numbers, np.eye(3)[codes]])
    np.testing.assert_array_equal(data.y, y)
    assert data.feature_names == (*names[:d], *(f"{names[d]}={c}" for c in categories))
    assert data.label_names == tuple(names[d + 1 :])


@examples
@given(
    data_sets(),
    st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([("0", "1"), ("FALSE", "TRUE"), ("no", "yes"), ("-1", "1")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_round_trip(read, data_set, marks, charset, spelling, quoting):
    names, numbers, categories, codes, y = data_set
    # Every category occurs twice, and one number shows the decimal mark.
    codes = np.r_[codes, 0, 1, 2, 0, 1, 2]
    numbers, y = np.r_[numbers, np.full((6, numbers.shape[1]), 0.5)], np.r_[y, y[[0] * 6]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=marks[0], quoting=quoting)
    writer.writerow(names)
    for row, code, labels in zip(numbers.tolist(), codes, y, strict=True):
        cells = [repr(number).replace(".", marks[1]) for number in row]
        writer.writerow([*cells, categories[code], *(spelling[label] for label in labels)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Read as Windows-1252")
        data = read("d.csv", text.getvalue().encode(charset), labels=-y.shape[1])
    np.testing.assert_array_equal(data.x, np.c_[numbers, np.eye(3)[codes]])
    np.testing.assert_array_equal(data.y, y)
    assert data.label_names == tuple(names[-y.shape[1] :])


SAMPLES = {
    "d.arff": """% note
@relation 'r: -C -2'
@attribute 'a b' numeric
@attribute c {x,'y z',"w"}
@attribute s string
@attribute l1 {0,1}
@attribute l2{1,0}
@data
1.5,x,'hi',1,0
?,'y z',ho,0,1,{2}
{0 3,1 w,2 hi,4 0}
{2 ho}
""",
    "d.csv": 'Title\nid;a;c;l1;l2\n1;1,5;x;1;no\n2;;"y;z";0;yes\n3;1.234;x;1;no\n',
    "tags.csv": "a,b,t\n1.5,x,p;q\n2,y,\"['p']\"\n3,x,\n",
    "d.svm": "3 4 3\n0,2 0:1.5 3:2\n\n1 qid:3 2:-1e3 # note\n",
}
PIECES = [
    *"{}'\",;:%?@\\ \t\n\r\x00-_.01[]é²",
    "@data\n",
    "@attribute ",
    "9" * 5000,
    "nan",
    "1e999",
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 0, 1, 1, 3, 10, 1000])
        copied = text[rng.randrange(len(text) + 1) :][: rng.randrange(20)]
        text = text[:start] + rng.choice(["", copied, *rng.sample(PIECES, 4)]) + text[end:]
    return text


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_text_gives_a_data_set_or_our_error(write, name):
    options = {"d.csv": {"labels": -2}, "tags.csv": {"tags": "t"}}.get(name, {})
    rng, outcomes = random.Random(0), set()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DataNotice)
        warnings.filterwarnings("ignore", ".*All labels are constant")
        model = load(write(name, SAMPLES[name]), missing="impute", **options).encoding
        for trial in range(1000 if name == "d.arff" else 300):
            path = write(name, mutated(SAMPLES[name], rng))
            how = options if trial % 3 else {"encoding": model}
            try:
                data = load(path, missing="impute", **how)
            except DataError:
                outcomes.add("refused")
                continue
            outcomes.add("read")
            assert np.isfinite(data.x).all() and data.x.shape[1] == len(data.feature_names)
            if data.y is not None:
                assert data.y.shape == (len(data.x), len(data.label_names))
                assert np.isin(data.y, (0, 1)).all()
    assert outcomes == {"read", "refused"}
