from pathlib import Path

import pytest

COMMANDS = {
    "compare": ["compare", "one.arff", "--learners", "llsf", "--metrics", "micro_f1"],
    "run": ["run", "study.toml", "--out", "out"],
    "fit": ["fit", "one.arff", "--learner", "llsf", "--out", "model"],
    "predict": ["predict", "model", "one.arff"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_malformed_size_is_a_usage_error(cli, command):
    result = cli(*COMMANDS[command], "--memory", "lots")
    assert result.status == 2 and "--memory" in result.err and "'4GB'" in result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_the_budget_reaches_the_thread_that_computes(cli, command):
    Path("study.toml").write_text('data = "one.arff"\nlearners = "llsf"\nmetrics = "micro_f1"')
    assert cli(*COMMANDS["fit"], "--memory", "4GB").status == 0
    result = cli(*COMMANDS[command], "--memory", "1MB")
    assert result.status == 1 and "the budget is 1 MB" in result.err


@pytest.mark.parametrize("command", ["compare", "run"])
@pytest.mark.parametrize(
    ("options", "message"),
    [(["--workers", 2, "--scheduler", "unused"], "only one"), (["--workers", 0], "--workers")],
)
def test_a_cluster_must_be_named_once_and_have_workers(cli, command, options, message):
    result = cli(*COMMANDS[command], *options)
    assert result.status == 2 and message in result.err
