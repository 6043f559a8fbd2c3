import os
from pathlib import Path

import jax
import pytest

import mljax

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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "--xla_gpu_deterministic_ops=true"),
        ("--xla_dump_to=here", "--xla_dump_to=here --xla_gpu_deterministic_ops=true"),
        ("--xla_gpu_deterministic_ops=false", "--xla_gpu_deterministic_ops=false"),
        ("flags.txt", "flags.txt"),
    ],
)
def test_deterministic_kernels_are_asked_for_unless_the_user_chose(cli, monkeypatch, before, after):
    monkeypatch.setenv("XLA_FLAGS", before)
    assert cli("--version").status == 0
    assert os.environ["XLA_FLAGS"] == after


def test_a_device_out_of_memory_gives_a_message(cli, monkeypatch):
    def exhausted(*_, **__):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")

    monkeypatch.setattr(mljax.data, "load", exhausted)
    result = cli(*COMMANDS["fit"])
    assert result.status == 1 and "Out of memory" in result.err and "--memory" in result.err
