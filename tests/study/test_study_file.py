from dataclasses import replace
from pathlib import Path

import pytest

from mljax.data import DataNotice
from mljax.study.spec import study_file

EXPERIMENTS = Path(__file__).resolve().parents[2] / "experiments"
START = 'data = ["one.arff"]\n'
LEARNER = START + '[[learners]]\nlearner = "mlknn"\n'
START_SMALL = START + 'learners = ["mlknn"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "sead = 1", "key 'sead'. Did you mean 'seed'?"),
        (START + 'learners = ["mlkn"]', "learner 'mlkn'. Did you mean 'mlknn'?"),
        (START_SMALL + 'metrics = ["micro_fl"]', "'micro_fl'. Did you mean 'micro_f1'?"),
        (START + 'scale = "standrad"', "'standrad'. Did you mean 'standard'?"),
        (START + 'threshold = "pcutt"', "'pcutt'. Did you mean 'pcut'?"),
        (START_SMALL + "[splits]\nrepeat = 3", "[splits]: Unknown key 'repeat'. Did you mean 'rep"),
        (START_SMALL + '[splits]\nkind = "k-fold"', "Did you mean 'kfold'?"),
        (START_SMALL + "[splits]\nfolds = 3", 'folds goes with kind = "kfold"'),
        (START_SMALL + "[splits]\nseed = 3", "put it above all [tables]"),
        (START_SMALL + "[splits]\ntest_fraction = 20", "between 0 and 1"),
        (START_SMALL + "[splits]\nrepeats = true", "repeats must be a whole number"),
        (START_SMALL + '[splits]\nkind = "predefined"', "no train/test cut"),
        (START_SMALL + '[selection]\non = "tets"', "Did you mean 'test'?"),
        (START_SMALL + '[selection]\nby = "mikro_f1"', "Did you mean 'micro_f1'?"),
        (START_SMALL + "[selection]\ninner_splits = 0", "inner_splits must be at least 1"),
        (LEARNER + "grid = { smothing = [1] }", "'smothing'. Did you mean 'smoothing'?"),
        (
            START_SMALL.split("learners")[0]
            + 'learners = [{ learner = "mlp", grid = { loss = "zlrp" } }]',
            "Did you mean 'zlpr'?",
        ),
        (LEARNER + "gird = { k = [1] }", "'gird'. Did you mean 'grid'?"),
        (LEARNER + "k = [1, 2]", "k belongs in the grid"),
        (LEARNER + "grid = { k = [] }", "k must be a list of finite values"),
        (LEARNER + "grid = { k = [2020-01-01] }", "k must be a list of finite values"),
        (LEARNER + "grid = { k = [3, 3] }", "has 3 twice"),
        (START + 'learners = ["llsf", "llsf"]', "'llsf' is listed twice"),
        (START + "learners = []", "learners is empty"),
        (START + "seed = -1", "seed must be from 0"),
        (START + 'seed = "1"', "seed must be a whole number, but is '1'."),
        (START + "title = 2024", "title must be text in quotes, but is 2024."),
        (START + "learners = [3]", "A learner must be text in quotes, but is 3."),
        (START + "metrics = [true]", "A metric must be text in quotes, but is True."),
        (START + 'splits = "kfold"', "splits must be a table"),
        (START + "[splits]\nstratify = 1", "[splits]: stratify must be true or false"),
        (START + "[splits]\ntest_fraction = nan", "between 0 and 1"),
        (START + '[splits]\nkind = "kfold"\nfolds = 1', "folds must be at least 2, but is 1."),
        (START + '[selection]\non = "test"\nby = "micro_f1"', 'by goes with on = "validation"'),
        (LEARNER + "scale = 1", "learner mlknn: scale must be text in quotes"),
        ('data = [{ source = "a.arff", xml = 1 }]', "data: xml must be text in quotes"),
        ('learners = ["llsf"]', "data is missing"),
        ('learners = ["llsf"]\ndata = ["one.arff", "yest"]', "'yest'. Did you mean 'yeast'?"),
        ('learners = ["llsf"]\ndata = ["one.arff", "./one.arff"]', "'one' is listed twice"),
        ('learners = ["llsf"]\ndata = [{ source = "a.csv", lables = 3 }]', "mean 'labels'?"),
        (
            'learners = ["llsf"]\ndata = [{ source = "one.arff", header = "x" }]',
            "must be a line number",
        ),
        ("data = [“yeast”]", "line 1, column 9). Use straight quotes."),
        ('data = ["C:\\data\\x.arff"]', "Write a path with /"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, workspace, text, message):
    Path("study.toml").write_text(text, encoding="utf-8")
    result = cli("run", "study.toml", "--out", "out")
    assert message in result.err
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert not (workspace / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file_however_it_was_saved(tmp_path, encoding):
    text = 'learners = ["llsf"]\r\ndata = ["yeast", { source = "é.arff", xml = "l.xml" }]\r\n'
    (tmp_path / "s.toml").write_bytes(text.encode(encoding))
    catalog_set, file = study_file.read(tmp_path / "s.toml").data
    assert catalog_set.source == "yeast"
    assert (file.source, file.options) == (
        str(tmp_path / "é.arff"),
        {"xml": str(tmp_path / "l.xml")},
    )


def test_windows_1252_is_read_with_a_notice_and_other_bytes_are_refused(tmp_path):
    path = tmp_path / "s.toml"
    path.write_bytes((START + 'title = "Été"').encode("cp1252"))
    with pytest.warns(DataNotice, match=r"s\.toml: Read as Windows-1252.*Save the file as UTF-8"):
        assert study_file.read(path).title == "Été"
    path.write_bytes((START + 'title = "高さ、幅"').encode("shift_jis"))
    with pytest.raises(ValueError, match=r"s\.toml: It is not Unicode.*Save the file as UTF-8"):
        study_file.read(path)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_wide_text_without_a_mark_is_named_as_the_cause(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes(START.encode(encoding))
    with pytest.raises(ValueError, match=r"without a byte-order mark.*Save the file as UTF-8"):
        study_file.read(tmp_path / "s.toml")


def test_each_kind_of_split_has_its_own_keys_and_defaults():
    def splits(kind):
        return study_file.parse({"data": "digits", "splits": {"kind": kind}}).splits

    assert splits("kfold") == {"kind": "kfold", "folds": 10, "repeats": 1, "stratify": False}
    assert splits("predefined") == {"kind": "predefined"}


def test_defaults_and_a_learners_own_preparation():
    entries = ["llsf", {"learner": "mlknn", "scale": "none", "grid": {"k": 3}}]
    study = study_file.parse({"data": "digits", "learners": entries, "scale": "minmax"})
    assert [(e.scale, e.grid) for e in study.learners] == [("minmax", {}), (None, {"k": [3]})]
    assert list(study.selection.values()) == ["validation", "micro_f1", 1, 0.2]
    assert list(study.splits.values()) == ["holdout", 5, 0.2, False]
    assert len(study.metrics) == 11


def test_the_mlknn_study_is_the_papers_protocol():
    study = study_file.read(EXPERIMENTS / "mlknn.toml")
    assert study.learners[0].grid == {"k": [8, 9, 10, 11, 12]}
    assert (study.splits["folds"], study.selection["on"], len(study.metrics)) == (10, "none", 5)


def test_the_liftpnl_studies_differ_only_in_how_k_is_chosen():
    test, fair = (
        study_file.read(EXPERIMENTS / f"liftpnl_{on}.toml") for on in ("test", "validation")
    )
    assert (test.selection["on"], fair.selection["on"]) == ("test", "validation")
    assert replace(test, title=fair.title, notes=fair.notes, selection=fair.selection) == fair
    assert fair.learners[-1].grid == {"k": list(range(3, 22, 2))}
