import bz2
import gzip
import lzma

import numpy as np
import pytest

from mljax.data import DataError, DataNotice, load

HEADER = """@relation 'demo: -C -2'
@attribute a numeric
@attribute b numeric
@attribute l1 {0,1}
@attribute l2 {0,1}
@data
"""
ROWS = "1,5,1,0\n2,7,0,0\n"
XML = '<labels xmlns="http://mulan.sourceforge.net/labels">{}</labels>'


def test_sparse_rows_take_their_shape_from_the_header(read):
    data = read("s.arff", HEADER + "{0 1,1 5,2 1}\n{0 2,1 7}\n{}\n")
    assert data.x.tolist() == [[1, 5], [2, 7], [0, 0]]
    assert data.y.tolist() == [[1, 0], [0, 0], [0, 0]]
    assert (data.feature_names, data.label_names) == (("a", "b"), ("l1", "l2"))
    assert (data.name, data.train, data.x.dtype) == ("s", None, np.float64)


def test_dense_and_sparse_rows_mix_in_file_order(read):
    data = read("s.arff", HEADER + "{1 5, 0 1}\n2,0,0,1\n{ 0 3 }\n4,4,1,1")
    assert data.x.tolist() == [[1, 5], [2, 0], [3, 0], [4, 4]]


@pytest.mark.parametrize("values", ["1,0", "true,false", "YES,NO", "1,-1"])
def test_labels_map_by_value_and_an_omitted_one_is_the_first_declared(read, values):
    yes, no = values.split(",")
    header = f"@relation 'r: -C 1'\n@attribute c1{{{values}}}\n@attribute a real\n@data\n"
    data = read("r.arff", header + f"{yes},1\n{no},2\n{{1 3}}\n{{0 {no}}}\n")
    assert data.y[:, 0].tolist() == [1, 0, 1, 0]


def test_nominal_features(read):
    data = read(
        "r.arff",
        """@relation 'r: -C 1'
        @attribute l {0,1}
        @attribute colour {red,green,blue}
        @attribute size {small,large}
        @attribute flag {1,0}
        @data
        1,blue,large,0
        {}
        0,GREEN,small,1.0""",
    )
    assert data.feature_names == ("colour=red", "colour=green", "colour=blue", "size=large", "flag")
    assert data.x.tolist() == [[0, 0, 1, 1, 0], [1, 0, 0, 0, 1], [0, 1, 0, 0, 1]]


def test_quotes_escapes_comments_and_case(read):
    data = read(
        "r.arff",
        r"""% a comment's apostrophe
        @RELATION "r: -C -1" %50
        @Attribute 'it\'s 100%' INTEGER [0,9] % why
        @ATTRIBUTE "a,b"	{'x,y', "q\"", '?', 'tab\t\u00e9', very good}
        @attribute l{0,1}
        @DATA
        % between rows
        1, 'x,y', 1 % after a row
        2	"q\""	0
        '3','?',1
        {0 4, 1 'tab\té'}
        5,very good,0,""",
    )
    names = ["x,y", 'q"', "?", "tab\té", "very good"]
    assert data.feature_names == ("it's 100%", *(f"a,b={name}" for name in names))
    assert data.x.tolist() == np.c_[1:6, np.eye(5)].tolist()


def test_instance_weights_are_read_past_with_a_notice(read):
    with pytest.warns(DataNotice, match="weights are ignored"):
        data = read("w.arff", HEADER + "1,5,1,0,{2.5}\n{0 2,3 1}, {3}\n{},{1}\n")
    assert data.x.tolist() == [[1, 5], [2, 0], [0, 0]]
    assert data.y.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_text_dates_and_declared_identifiers_are_left_out(read):
    proteins = [f"p{i}" for i in range(30)]
    header = f"""@relation 'r: -C -1'
    @attribute protein {{{",".join(proteins)}}}
    @attribute note string
    @attribute day date "yyyy-MM-dd HH:mm"
    @attribute kind string
    @attribute l {{0,1}}
    @data
    """
    rows = [f"{p},'a note on {p}','2020-01-01 10:00',{'ab'[len(p) % 2]},1" for p in proteins]
    with pytest.warns(DataNotice, match="'protein' .identifiers.; 'note' .free text.; 'day'"):
        assert read("r.arff", header + "\n".join(rows)).feature_names == ("kind=b",)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_and_format_are_told_by_content(read, pack):
    packed = pack((HEADER + ROWS).encode())
    assert read("download", packed).x.tolist() == [[1, 5], [2, 7]]
    with pytest.raises(DataError, match="truncated"):
        read("cut.arff.gz", packed[:-12])


@pytest.mark.parametrize(
    ("arff", "xml"),
    [
        ("d.arff", "d.xml"),
        ("d-train.arff", "d.xml"),
        ("d_test.arff.gz", "d.xml"),
        ("D.ARFF", "d.XML"),
    ],
)
def test_nested_xml_beside_the_file_wins_and_the_arff_gives_the_order(read, write, arff, xml):
    write(xml, XML.format('<label name="l2"><label name="l1"/></label>').encode("utf-16"))
    assert read(arff, HEADER.replace("-C -2", "-C 2") + ROWS).label_names == ("l1", "l2")


@pytest.mark.parametrize("name", ["d-anything.arff", "d_rand-hout-tra.arff.gz", "d (1).arff"])
def test_a_derived_file_finds_the_xml_that_names_its_attributes(read, write, name):
    bare = HEADER.replace(": -C -2", "") + ROWS
    write("d.xml", XML.format('<label name="l2"/>'))
    assert read(name, bare).label_names == ("l2",)
    assert read(name, HEADER + ROWS).label_names == ("l1", "l2")
    with pytest.warns(DataNotice, match="though an XML file beside it names others"):
        assert read(name, with_relation("demo: -C 1")).label_names == ("a",)
    with pytest.raises(DataError, match="Which attributes are labels"):
        read("d" + name, bare)
    write("d.xml", XML.format('<label name="l2"/><label name="other"/>'))
    with pytest.raises(DataError, match="Which attributes are labels"):
        read(name, bare)


def with_relation(name):
    return (HEADER + "1,0,1,0\n0,1,0,0\n").replace("demo: -C -2", name)


FILTERS = "weka.filters.unsupervised."


@pytest.mark.parametrize(
    ("relation", "labels"),
    [
        ("d:-C -1", ("l2",)),
        ("d: -split-number 5 -c 1 -R", ("a",)),
        (f"d-{FILTERS}attribute.Remove-R1-weka.classifiers.trees.J48 -C 3: -C -1", ("l2",)),
        (f"d: -C -1-{FILTERS}instance.Randomize-S42-{FILTERS}attribute.Normalize-S1.0", ("l2",)),
        (f"d: -C 1-{FILTERS}attribute.StringToWordVector-R2-W1000", ("a",)),
    ],
)
def test_a_label_count_that_still_holds(read, relation, labels):
    assert read("d.arff", with_relation(relation)).label_names == labels


@pytest.mark.parametrize(
    "relation",
    [
        *("d -C 1", "d: -C 1.0", "d: -C 1e-3", "d: -C 1,2", "d: -C 1-2", "d: vitamin-C 1"),
        "d-weka.filters.supervised.attribute.AddClassification-Wweka.classifiers.SMO -C 1.0 -L 0.1",
        "d: -W weka.classifiers.functions.SMO -C 1",
    ],
)
def test_another_programs_c_is_no_label_count(read, relation):
    with pytest.raises(DataError, match="There is no -C in @relation"):
        read("d.arff", with_relation(relation))


@pytest.mark.parametrize(
    "options",
    [
        f"-C -2-{FILTERS}attribute.StringToWordVector-R1-W1000-prune-rate-1.0-N0",
        f"-C -2-{FILTERS}instance.Resample-S1-{FILTERS}attribute.AddCluster",
        f"-C 2-{FILTERS}attribute.AddID-Cfirst",
        f"-C 2-{FILTERS}attribute.RemoveUseless-M99.0",
        f"-C 2-{FILTERS}attribute.NominalToBinary-A-Rfirst-last",
        "-C 2-weka.filters.supervised.attribute.AttributeSelection-Eweka.attributeSelection.Cfs",
    ],
)
def test_a_filter_that_may_have_moved_the_labels_makes_the_count_ambiguous(read, options):
    with pytest.raises(DataError, match=r"ran afterwards. That is ambiguous.*--labels"):
        read("d.arff", with_relation(f"d: {options}"))
    assert read("d.arff", with_relation(f"d: {options}"), labels="l*").label_names == ("l1", "l2")


@pytest.mark.parametrize("kind", ["b numeric", "l1 {0,1}"])
def test_attribute_weights_are_read_past_with_a_notice(read, kind):
    with pytest.warns(DataNotice, match="attribute weights are ignored"):
        data = read("w.arff", HEADER.replace(kind, kind + " {0.5}") + ROWS)
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 5], [2, 7]], [[1, 0], [0, 0]])
    with pytest.raises(DataError, match="the weight 'x' of"):
        read("w.arff", HEADER.replace(kind, kind + " {x}") + ROWS)


@pytest.mark.parametrize("row", ["1,5 1,0", "1\t5,1 0 {1}", "{0 1 1 5,2 1}", "{0 1 1 5 2 1}"])
def test_spaces_separate_values_as_commas_do(read, row):
    data = read("d.arff", HEADER + row)
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 5]], [[1, 0]])


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("string", "1,Route 66"),
        ("string", "1,Route 66,"),
        ("{Route,'Route 66'}", "1,Route 66"),
        ("numeric", "1,2 000"),
        ("numeric", "1,2 500,"),
    ],
)
def test_a_space_does_not_make_up_for_a_value_that_may_be_missing(read, kind, row):
    header = f"@relation 'r: -C 1'\n@attribute l {{0,1}}\n@attribute a {kind}\n@attribute b real\n"
    with pytest.raises(DataError, match=r"line 6: '\w+ \d+' may be one value or several"):
        read("d.arff", f"{header}@data\n{row}\n")


def test_options_win_over_the_file(read, write):
    xml = write("elsewhere.xml", XML.format('<label name="l1"/>'))
    assert read("d.arff", HEADER + ROWS, xml=xml).label_names == ("l1",)
    assert read("d.arff", HEADER + ROWS, labels="l2").label_names == ("l2",)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (XML.format('<label name="l1"/><label name="l3"/>'), "does not declare: 'l3'"),
        (XML.format(""), "must name the labels"),
        ("<labels><label", "cannot be read as XML"),
    ],
)
def test_bad_xml(read, write, xml, message):
    write("d.xml", xml)
    with pytest.raises(DataError, match=message):
        read("d.arff", HEADER + ROWS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2,7,0,0\n", "2,7", "line 8: expected 4 values, but found 2. Is the file truncated"),
        ("2,7,0,0", "2,7,0,0,1", "line 8: expected 4 values, but found 5"),
        ("2,7,0,0", "{0 2,1 7", "line 8: .*does not end with '}'"),
        ("2,7,0,0", "{0 2,0 3}", "line 8: the index 0 occurs twice"),
        ("2,7,0,0", "{-1 1}", "line 8: '-1 1' is not an index"),
        ("2,7,0,0", "{4 1}", "line 8: the index '4' is beyond the 4 declared"),
        ("2,7,0,0", "2,,0,0", "line 8: a value is empty"),
        ("2,7,0,0", "2,'7,0,0", "line 8: a quote is not closed"),
        ("2,7,0,0", "2,1_0,0,0", "line 8: '1_0' in 'b' is not a number"),
        ("2,7,0,0", "2,7,0,2", "line 8: '2' is not a declared value of 'l2'"),
        ("2,7,0,0", "2,inf,0,0", "line 8: 'b' is infinite"),
        ("2,7,0,0", "2,?,0,0", "1 missing value .* in 'b', first at line 8"),
        ("2,7,0,0", "2,7,?,0", r"label is missing in 'l1' \(line 8\)"),
        (ROWS, "", "line 6: no rows follow @data"),
        ("@data\n" + ROWS, "", "line 5: the file ends before @data"),
        ("@data\n", "", "line 6: expected @attribute or @data"),
        ("b numeric", "a numeric", "line 3: 'a' is declared twice"),
        ("b numeric", "b c numeric", "line 3: .*unknown type"),
        ("b numeric", "b relational", "line 3: .*multi-instance"),
        ("l2 {0,1}", "l2 {0,1", "line 5: .*do not end with"),
        ("l2 {0,1}", "l2 {0,1,2}", "'l2' has 3 values .* not multi-label"),
        ("-C -2", "-C 4", "between 1 and 3"),
        ("-C -2", "-C 2", "line 8: the label 'a' has the value 2"),
        (": -C -2", "", "Which attributes are labels.*--labels"),
        ("-C -2", "-C 2-weka.filters.unsupervised.attribute.Reorder-R3", "may be elsewhere"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(write, old, new, message):
    with pytest.raises(DataError, match=f"bad.arff: .*{message}"):
        load(write("bad.arff", (HEADER + ROWS).replace(old, new)))


def test_an_unlabelled_file_loads_unless_labels_are_needed(read):
    with pytest.warns(DataNotice, match="unlabelled"):
        data = read("u.arff", HEADER + "1,5,?,?\n")
    assert (data.x.tolist(), data.y) == ([[1, 5]], None)
    with pytest.raises(DataError, match="not trained on"):
        read("u.arff", HEADER + "1,5,?,?\n", need_labels=True)
