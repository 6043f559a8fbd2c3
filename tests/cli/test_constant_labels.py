"""Labels that never vary give perfect scores, so every command that reads them says so."""

from pathlib import Path

import pytest

WARNING = "Warning: same.csv: All labels are constant"
STUDY = """
data = [{source = "same.csv", tags = "t"}]
learners = ["llsf"]
"""


@pytest.fixture(autouse=True)
def files(workspace):
    rows = [f"{k / 7:.2f},a;b\n" for k in range(20)]
    Path("same.csv").write_text("x,t\n" + "".join(rows))
    Path("varied.csv").write_text("x,t\n5.5,a\n" + "".join(rows))
    Path("one.csv").write_text("x,t\n" + rows[0])
    Path("study.toml").write_text(STUDY)


@pytest.mark.parametrize(
    "command",
    [
        "describe same.csv --tags t",
        "fit same.csv --tags t --learner llsf --out m",
        "compare same.csv --tags t --learners llsf",
        "run study.toml --out results",
    ],
)
def test_a_command_warns_once(cli, command):
    done = cli(*command.split())
    assert (done.status, done.err.count(WARNING)) == (0, 1)


def test_predict_warns_unless_a_label_varies_or_there_is_one_row(cli):
    assert cli("fit", "varied.csv", "--tags", "t", "--learner", "llsf", "--out", "m").err == ""
    assert WARNING in cli("predict", "m", "same.csv").err
    assert "Warning" not in cli("predict", "m", "varied.csv").err
    assert "Warning" not in cli("predict", "m", "one.csv").err
