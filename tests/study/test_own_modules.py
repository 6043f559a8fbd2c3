"""However a user's learner reaches its helper, a study uses that helper as it is now."""

import os
import py_compile
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.util import spec_from_file_location
from pathlib import Path
from textwrap import indent

import pytest

import mljax
from mljax.study.spec import own_code

pytestmark = pytest.mark.usefixtures("workspace", "quick_compile")

# It predicts every label if the helper's ALL is 1, and none if it is 0, and that is its recall.
LEARNER = """\
import importlib, sys
import mljax, numpy as np
{top}
def predict(params, x):
{inside}
    return np.full((len(x), 3), bool(helper.ALL))

MINE = mljax.Learner(
    name="mine", fit=lambda x, y, where: (), scores=lambda *a: 1.0 * predict(*a), predict=predict,
    jit=False,
)
"""
ON_PATH = "sys.path.insert(0, 'lib')\n"
IN_PARALLEL = """\
[value] = joblib.Parallel(2)([joblib.delayed(getattr)(own, "ALL")])
helper = type("Helper", (), {"ALL": value})"""
# The helper's file, the code at the top, and the code in `predict`.
WAYS = {
    "beside": ("code/helper.py", "import helper", ""),
    "beside, late": ("code/helper.py", "", "import helper"),
    "sys.path": ("lib/helper.py", f"{ON_PATH}import helper", ""),
    "sys.path, late": ("lib/helper.py", ON_PATH, "import helper"),
    "sys.path, undone": ("lib/p/helper.py", f"{ON_PATH}from p import helper\ndel sys.path[0]", ""),
    "PYTHONPATH": ("elsewhere/helper.py", "import helper", ""),
    "importlib": ("code/helper.py", "helper = importlib.import_module('hel' + 'per')", ""),
    "importlib, late": ("code/helper.py", "", "helper = importlib.import_module('hel' + 'per')"),
    "joblib": ("lib/helper.py", f"{ON_PATH}import helper as own, joblib", IN_PARALLEL),
}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_learner(top="", inside="", path="code/mine.py"):
    write(path, LEARNER.format(top=top, inside=indent(inside, "    ")))


def study(learners="code/mine.py:MINE", metrics="micro_recall", out="out", **options):
    """The mean results, and whether any stored cell was recomputed."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = mljax.compare("one.arff", learners, metrics=metrics, out=out, **options)
    said = [str(warning.message) for warning in caught]
    return results.summary().to_numpy().ravel().tolist(), "will be recomputed" in str(said)


@pytest.mark.parametrize("way", WAYS)
def test_an_edited_helper_is_run_and_an_unchanged_one_is_not(way, monkeypatch):
    helper, top, inside = WAYS[way]
    write(helper, "ALL = 0")
    write_learner(top, inside)
    monkeypatch.syspath_prepend(Path("elsewhere").resolve())
    path = sys.path[:]
    assert study() == study() == ([0], False)

    # Python's own bytecode cache cannot tell this edit, by either its time or its size.
    py_compile.compile(helper)
    stat = os.stat(helper)
    write(helper, "ALL = 1")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert [study(), study()] == [([1], True), ([1], False)]
    assert sys.path == path and not {"helper", "mine", "p"} & set(sys.modules)


def test_a_helper_that_cannot_be_found_beforehand_is_never_trusted():
    write_learner(inside=f"{ON_PATH}import helper")
    write("lib/helper.py", "ALL = 0")
    assert study() == ([0], False)
    write("lib/helper.py", "ALL = 1")
    assert study() == ([1], True)
    write("lib/helper.py", "1 / 0")
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        study()
    assert not list(Path("out/cells").iterdir()) and len(list(Path("out/former").iterdir())) == 1


def test_an_editable_install_is_followed_but_yields_to_the_path(monkeypatch):
    class Editable:
        def find_spec(self, name, path, target=None):
            if name == "helper":
                return spec_from_file_location(name, Path("project/helper.py").resolve())

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Editable()])
    write_learner(ON_PATH, "import helper")
    write("project/helper.py", "ALL = 0")
    assert study() == ([0], False)
    write("project/helper.py", "ALL = 1")
    assert study() == ([1], True)
    write("lib/helper.py", "ALL = 0")
    assert study() == ([0], True)


@pytest.mark.slow
def test_what_pip_put_beside_a_users_file_is_installed():
    write("lib/theirs-1.0.dist-info/RECORD", "theirs.py,,\n../../bin/theirs,,\n")
    write("lib/theirs.py", "")
    script = (
        "import sys; sys.path.append('lib'); from mljax.runtime.origins import is_own_file;"
        "print(is_own_file('lib/theirs.py'), is_own_file('lib/helper.py'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]


def test_a_value_in_a_module_that_an_object_imports_is_part_of_it(monkeypatch):
    write("code/helper.py", "ALL = 0")
    write_learner(inside="import helper")
    monkeypatch.syspath_prepend(Path("code").resolve())
    try:
        helper, mine = import_module("helper"), import_module("mine").MINE
        assert study(mine) == study(mine) == ([0], False)
        helper.ALL = 1
        assert study(mine) == ([1], True)
    finally:
        del sys.modules["helper"], sys.modules["mine"]


def test_a_helper_that_is_loaded_by_its_path():
    write_learner(
        "spec = importlib.util.spec_from_file_location('helper', 'lib/helper.py')\n"
        "spec.loader.exec_module(helper := importlib.util.module_from_spec(spec))"
    )
    write("lib/helper.py", "ALL = 0")
    assert study() == study() == ([0], False)
    write("lib/helper.py", "ALL = True")
    assert study() == ([1], True)


@pytest.mark.parametrize("way", ["sys.path", "sys.path, late", "importlib", "importlib, late"])
def test_of_helpers_with_one_name_it_gets_the_one_that_a_script_would(way, monkeypatch):
    helper, top, inside = WAYS[way]
    for other in ("helper.py", "code/helper.py"):
        write(other, "ALL = 0")
    monkeypatch.syspath_prepend(Path.cwd())
    write(helper, "ALL = 1")
    write_learner(top, inside)
    assert study() == study() == ([1], False)


def test_a_value_that_the_caller_set_in_a_helper_is_not_dropped_in_silence(monkeypatch):
    write("lib/helper.py", "ALL = 0")
    write_learner("import helper")
    monkeypatch.syspath_prepend(Path("lib").resolve())
    import_module("helper").ALL = 1
    try:
        with pytest.warns(UserWarning, match="where helper.ALL is 0, and not with your 1"):
            own_code.refer("code/mine.py:MINE", Path())
    finally:
        del sys.modules["helper"]


def test_a_helper_that_appears_is_an_edit():
    fallback = "try:\n    import helper\nexcept ImportError:\n    class helper: ALL = 0"
    write_learner(ON_PATH + fallback)
    Path("lib").mkdir()
    assert study() == ([0], False)
    write("lib/helper.py", "ALL = 1")
    assert study() == ([1], True)


@pytest.mark.parametrize("way", ["beside", "beside, late", "sys.path, late"])
def test_each_learner_and_metric_keeps_its_own_helper(way):
    helper, top, inside = WAYS[way]
    for value, folder in enumerate("ab"):
        write(f"{folder}/{helper}", f"ALL = {value}")
        write_learner(top.replace("lib", f"{folder}/lib"), inside, f"{folder}/code/mine.py")
    write("c/helper.py", "ALL = 7")
    write("c/own.py", "def seven(y, predicted):\n    import helper\n    return helper.ALL")
    learners = {folder: f"{folder}/code/mine.py:MINE" for folder in "ab"}
    assert study(learners, ["micro_recall", "c/own.py:seven"], None) == ([0, 7, 1, 7], False)


def test_the_callers_modules_are_neither_used_nor_replaced(monkeypatch):
    write("elsewhere/helper.py", "ALL = 7")
    monkeypatch.syspath_prepend(Path("elsewhere").resolve())
    import helper

    def seven(y, predicted):
        import helper

        return helper.ALL

    write("code/helper.py", "ALL = 0")
    write_learner(inside="import helper")
    try:
        assert study(metrics=["micro_recall", seven]) == ([0, 7], False)
    finally:
        assert sys.modules.pop("helper") is helper


def test_an_edit_during_a_run_waits_for_the_next():
    write("code/helper.py", "ALL = 0")
    write_learner(inside="open('code/helper.py', 'w').write('ALL = 1')\nimport helper")
    assert [study(), study()] == [([0], False), ([1], True)]


def test_a_file_runs_once_for_all_its_names():
    write("code/helper.py", "ALL = 1")
    write_learner("import helper\nprint('ran', file=open('log', 'a'))\nSHARE = lambda y, p: 0.5")
    assert study(metrics={"share": "code/mine.py:SHARE"}) == ([0.5], False)
    assert Path("log").read_text() == "ran\n"


@pytest.mark.parametrize("name", ["optax", "random", "my-file", "a.b"])
def test_the_file_may_have_any_name(name):
    write("code/helper.py", "ALL = 1")
    top = "import helper, optax, random\noptax.adam, random.seed"
    write_learner(top, path=f"code/{name}.py")
    assert study(f"code/{name}.py:MINE") == ([1], False)


def test_a_helper_goes_before_an_installed_module_of_its_name():
    write("code/pytest.py", "ALL = 1")
    write_learner(inside="import pytest as helper")
    assert study() == ([1], False) and sys.modules["pytest"] is pytest


def test_the_digest_is_the_one_that_released_cells_have():
    write("code/mine.py", "from tools import helper\nMINE = 1\n")
    write("code/tools/helper.py", "ALL = 0\r\n")
    assert own_code.refer("code/mine.py:MINE", Path()).digest[:16] == "40b8bb5bda385a4d"


@pytest.mark.slow
def test_a_helper_on_the_path_goes_to_the_workers():
    write("lib/helper.py", "ALL = 1")
    write_learner(
        f"{ON_PATH}import helper\nimport shutil\nshutil.rmtree('lib', ignore_errors=True)"
    )
    assert study(workers=1) == ([1], False)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sys.path", "sys.path, late", "importlib, late"])
def test_an_object_follows_its_helper_from_one_process_to_the_next(way):
    helper, top, inside = WAYS[way]
    write_learner(top, inside)
    script = (
        "import mljax, mine\n"
        "for _ in range(2):\n"
        "    results = mljax.compare('one.arff', mine.MINE, metrics='micro_recall', out='out')\n"
        "print(results.summary().to_numpy().item())"
    )
    write("code/script.py", script)

    def run(value):
        write(helper, f"ALL = {value}")
        done = subprocess.run([sys.executable, "-B", "code/script.py"], capture_output=True)
        return float(done.stdout), done.stderr.count(b"will be recomputed on")

    assert [run(0), run(0), run(1)] == [(0, 0), (0, 0), (1, 1)]
