import asyncio
import contextlib
import json
import os
import signal
import socket
import ssl
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from scipy import sparse

import mljax
from mljax.evaluation.engine import threads
from mljax.study import runner, store
from mljax.study.cluster import connection, dispatch
from mljax.study.run import cell, jobs
from mljax.study.spec import study_file
from tests.study import dask_support as dask
from tests.study.dask_support import until
from tests.study.support import start

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]

OPTIONS = ["--learners", "mlknn,llsf", "--metrics", "micro_f1,hamming_loss", "--format", "json"]
COMPARE = ["compare", "one.arff", "two.arff", *OPTIONS]
OUT = Path("out")


def servers_in(tmp_path_factory, allowed_failures=3):
    cache = tmp_path_factory.getbasetemp() / "jax"
    return dask.Servers(tmp_path_factory.mktemp("dask"), cache, allowed_failures)


@pytest.fixture(scope="module")
def shared_servers(tmp_path_factory):
    with servers_in(tmp_path_factory) as servers:
        servers.add_workers(dask.MISCHIEF, "--nworkers", "2", "--nthreads", "4")
        yield servers


@pytest.fixture
def servers(shared_servers):
    """A scheduler that cannot import mljax, and two workers that are restarted if they die."""
    with shared_servers.client() as client:
        until(lambda: len(client.nthreads()) == 2)
    (shared_servers.folder / "starts").write_text("")
    return shared_servers


@pytest.fixture
def silent_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"tcp://127.0.0.1:{held.getsockname()[1]}"


def numbers(folder):
    cells, damaged = store.read_cells(folder)
    assert not damaged
    times = dict.fromkeys(("seconds", "run_seconds", "compile_seconds"))
    return {path.name: found | times for path, found in cells.items()}


def read_until(process, text):
    watchdog, lines = threading.Timer(120, process.kill), []
    watchdog.start()
    try:
        for line in process.stderr:
            if text in line:
                return
            lines.append(line)
    finally:
        watchdog.cancel()
    pytest.fail(f"The run ended without saying {text!r}: {lines}")


def tiny_workload(**keys):
    document = {"data": "one.arff", "learners": ["mlknn", "llsf"]} | keys
    return jobs.prepare(study_file.parse({"metrics": ["micro_f1", "hamming_loss"]} | document))


def test_a_cluster_gives_the_local_results_and_gets_each_data_set_once(cli, servers, monkeypatch):
    from distributed import Client

    compare = [*COMPARE, "--seed", dask.MEETS]
    local = cli(*compare, "--out", "local")
    sent, submit = [], Client.submit

    def spy(client, function, *arguments, **options):
        sent.extend(len(a) for a in arguments if isinstance(a, bytes))
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(Client, "submit", spy)
    monkeypatch.setattr(cell, "compute", None)
    remote = cli(*compare, "--out", OUT, "--scheduler", servers.address)
    assert (remote.status, remote.out) == (0, local.out) and "[4/4]" in remote.err
    assert numbers(OUT) == numbers(Path("local")) and not (servers.folder / OUT).exists()
    assert sum(size > 60 * 4 * 4 for size in sent) == 2
    assert len({worker for worker, *_ in servers.starts()}) == 2


def test_a_cell_waiting_on_a_many_threaded_worker_moves_to_an_idle_one(workspace, servers):
    workload = tiny_workload(seed=dask.MEETS)  # Dask puts both cells where their data set is.
    outcomes = runner.run(workload, cluster=connection.Cluster(servers.address))
    assert [outcome.error for outcome in outcomes] == [None, None]


def test_a_workers_errors_and_warnings_reach_the_user(cli, servers):
    options = ["--grid", "k=500", "--seed", dask.WARNS, "--scheduler", servers.address]
    result = cli(*COMPARE, *options)
    assert result.status == 1 and "Warning: Heard from afar.\n" in result.err
    assert "Error: ML-KNN on one failed: k" in result.err and "2 of 4 cells failed" in result.err
    assert {record["learner"] for record in json.loads(result.out)} == {"llsf"}


def test_the_memory_budget_travels_but_is_no_input(cli, servers):
    options = [*COMPARE, "--out", OUT, "--scheduler", servers.address, "--memory"]
    starved = cli(*options, "1kB")
    assert starved.status == 1 and "budget" in starved.err
    assert cli(*options, "4GB").status == 0
    assert cli(*options, "1kB").err.count("already finished") == 4


def test_sparse_features_travel(workspace, servers):
    whole = tiny_workload(learners="mlknn")
    whole = replace(whole, jobs=[replace(job, x=sparse.csr_array(job.x)) for job in whole.jobs])
    (there,) = runner.run(whole, cluster=connection.Cluster(servers.address))
    assert there.cell["metrics"] == cell.compute(*whole.jobs)["metrics"]


def test_progress_arrives_and_an_abandoned_cell_frees_its_worker(workspace, servers):
    def progress(job, done, total):
        if (done, total) == (1, 3):
            raise InterruptedError

    endless = tiny_workload(learners="llsf", seed=dask.NEVER_ENDS)
    with pytest.raises(InterruptedError):
        list(runner.run(endless, None, progress, cluster=connection.Cluster(servers.address)))
    with servers.client() as client:
        until(
            lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())
        )


def test_a_killed_worker_changes_no_result_though_it_alone_had_the_data(cli, servers):
    options = ["compare", "one.arff", *OPTIONS, "--seed", dask.DIES_ONCE]
    options[options.index("mlknn,llsf")] = "llsf"
    result = cli(*options, "--scheduler", servers.address)
    assert "llsf on one will start again" in result.err
    assert (result.status, result.out) == (0, cli(*options).out)


def test_a_cell_that_keeps_killing_workers_fails_alone(cli, servers, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_DEATHS", 2)
    result = cli(*COMPARE, "--seed", dask.ALWAYS_DIES, "--scheduler", servers.address)
    assert result.status == 1 and "LLSF on one failed: 2 workers died" in result.err
    assert "1 of 4 cells failed" in result.err and len(json.loads(result.out)) == 3 * 2


@pytest.mark.parametrize("threads, allowed_failures", [("1", 3), ("4", 0)])
def test_cells_that_share_the_only_worker_with_a_killer_survive(
    cli, tmp_path_factory, threads, allowed_failures
):
    with servers_in(tmp_path_factory, allowed_failures) as servers:
        servers.add_workers(dask.MISCHIEF, "--nthreads", threads)
        with servers.client() as client:
            until(client.nthreads)
        result = cli(*COMPARE, "--seed", dask.ALWAYS_DIES, "--scheduler", servers.address)
    assert result.status == 1 and "LLSF on one failed: 3 workers died" in result.err
    assert "1 of 4 cells failed" in result.err and len(json.loads(result.out)) == 3 * 2
    assert result.err.count("start again") == result.err.count("llsf on one will start again") == 2
    begun = [(data, learner) for _, data, learner in servers.starts()]
    _, second, _ = [place for place, found in enumerate(begun) if found == ("one", "llsf")]
    assert len(set(begun[:second])) == 4, "The killer started again before the others."


def test_a_cell_fails_if_its_workers_die_before_they_begin_it(
    workspace, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(dispatch, "MAX_DEATHS", 2)
    with servers_in(tmp_path_factory) as servers:
        for _ in range(2):
            servers.add_workers(dask.DIES_ON_IMPORT, "--no-nanny")
        workload = tiny_workload(learners="llsf")
        (outcome,) = runner.run(workload, cluster=connection.Cluster(servers.address))
    assert outcome.error.startswith("2 workers died")


@pytest.mark.parametrize("retirements", [2, 1])
def test_an_adaptive_cluster_grows_from_nothing_and_a_retired_worker_is_no_death(
    workspace, monkeypatch, retirements
):
    from distributed import LocalCluster

    monkeypatch.setattr(dispatch, "MAX_DEATHS", 1)
    monkeypatch.setattr(dispatch, "MAX_RETIREMENTS", retirements)
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    Path("mischief.py").write_text(dask.MISCHIEF)
    workload = tiny_workload(data=["one.arff", "two.arff"], seed=dask.HANGS_ONCE)
    notices = []

    def retire_the_hung_worker(job, done, total):
        if job.learner == "llsf" and (done, total) == (1, 3) and not Path("retired").exists():
            until(lambda: len(adaptive.scheduler.workers) == 2)
            assert adaptive.sync(adaptive.scheduler.retire_workers, [Path("hung").read_text()])
            Path("retired").touch()

    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        preload="mischief.py",
    ) as adaptive:
        # It never shrinks of itself, so the retiring worker always has an heir for its data.
        adaptive.adapt(maximum=2, interval="100ms", target_duration="1ms", wait_count=10**6)
        there = connection.Cluster(adaptive.scheduler_address)
        outcomes = list(
            runner.run(workload, None, retire_the_hung_worker, cluster=there, notify=notices.append)
        )
    errors = [outcome.error for outcome in outcomes if outcome.error]
    assert len(outcomes) == 4 and notices[0].startswith("Waiting for workers")
    if retirements == 1:
        assert len(errors) == 1 and "longer --lifetime" in errors[0]
    else:
        assert not errors and any("llsf on one will start again" in notice for notice in notices)


def test_waiting_for_workers_then_unfit_workers_then_a_lost_scheduler(workspace, tmp_path_factory):
    with servers_in(tmp_path_factory) as servers:
        options = [*COMPARE, "--seed", str(dask.NEVER_ENDS), "--out", OUT]
        options += ["--scheduler", servers.address]
        with start(*options) as process:
            try:
                read_until(process, "Waiting for workers")
                worker = servers.add_workers(dask.NO_MLJAX, "--no-nanny")
                _, err = process.communicate(timeout=90)
            finally:
                process.kill()
        assert process.returncode == 1 and "cannot import mljax" in err and "Traceback" not in err
        worker.kill()

        servers.add_workers(dask.MISCHIEF, "--no-nanny")
        with start(*options) as process:
            try:
                read_until(process, "[1/4]")
                servers.scheduler.kill()
                out, err = process.communicate(timeout=60)
            finally:
                process.kill()
    assert process.returncode == 1 and len(json.loads(out)) == 2 and len(numbers(OUT)) == 1
    assert err == (
        f"Error: Lost the connection to the scheduler at {servers.address}. "
        "Stopped with 1 of 4 cells finished. Run the same command to go on.\n"
    )


def test_a_worker_with_another_version_is_refused(cli, servers, monkeypatch):
    import mljax

    theirs = mljax.__version__
    monkeypatch.setattr(mljax, "__version__", "99")
    result = cli(*COMPARE, "--out", OUT, "--scheduler", servers.address)
    assert result.status == 1 and f"has mljax {theirs}. Install mljax 99" in result.err
    assert not numbers(OUT)


@pytest.mark.parametrize("accepts", [False, True])
def test_an_unreachable_scheduler_is_a_clear_error(cli, silent_port, monkeypatch, accepts):
    held, address = silent_port
    if accepts:
        held.listen()
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    result = cli(*COMPARE, "--scheduler", address)
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith(f"Error: Cannot reach a Dask scheduler at '{address}': no answer")


def test_a_finished_study_needs_no_cluster_and_an_unfinished_one_needs_dask(
    cli, silent_port, monkeypatch
):
    monkeypatch.setitem(sys.modules, "distributed", None)
    Path("study.toml").write_text('data = "one.arff"\nlearners = "llsf"\nmetrics = "micro_f1"')
    for option in (["--workers", 2], ["--scheduler", silent_port[1]]):
        result = cli("run", "study.toml", "--out", "new", *option)
        assert result.status == 1 and 'pip install ".[dask]"' in result.err
    first = cli(*COMPARE, "--out", OUT)
    again = cli(*COMPARE, "--out", OUT, "--scheduler", silent_port[1])
    assert (again.status, again.out) == (0, first.out)


def answer_to_a_stranger(port):
    """What the study's own port tells a Dask client that has no key, or another cluster's."""
    from distributed import Security, rpc

    async def ask(address, security):
        async with rpc(address, connection_args=security.get_connection_args("client")) as server:
            return await asyncio.wait_for(server.identity(), 0.7)

    for scheme, security in ("tcp", Security()), ("tls", Security.temporary()):
        arguments = security.get_connection_args("client")
        if arguments["ssl_context"]:  # A stranger need not trust the server.
            arguments["ssl_context"].verify_mode = ssl.CERT_NONE
        security = SimpleNamespace(get_connection_args=lambda _, given=arguments: given)
        with contextlib.suppress(OSError):
            return asyncio.run(ask(f"{scheme}://127.0.0.1:{port}", security))
    return None


def test_a_stranger_is_answered_by_an_open_scheduler(servers):
    assert answer_to_a_stranger(int(servers.address.rpartition(":")[2]))["type"] == "Scheduler"


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache with XDG_CACHE_HOME")
def test_local_workers_admit_no_stranger_use_the_cache_and_end_with_ctrl_c(cli, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    Path("mischief.py").write_text(dask.MISCHIEF)
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", '["mischief.py"]')
    # A test runner in the background ignores SIGINT, and its children would too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    slow = ["--seed", str(dask.NEVER_ENDS)]
    with start(*COMPARE, *slow, "--out", OUT, "--workers", "2", start_new_session=True) as process:
        signal.signal(signal.SIGINT, inherited)
        try:
            read_until(process, "[1/4]")
            family = [client := psutil.Process(process.pid), *client.children()]
            sockets = [found for member in family for found in member.net_connections()]
            answers = [answer_to_a_stranger(s.laddr.port) for s in sockets if s.status == "LISTEN"]
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
            out, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    assert len(answers) >= 5 and not any(answers)
    assert process.returncode == 130 and err.endswith("Run the same command to go on.\n")
    assert "Traceback" not in err and json.loads(out) and 0 < len(numbers(OUT)) < 4
    assert len(family) >= 3
    until(lambda: not any(map(dask.is_alive, family)), seconds=10)
    assert any(Path("cache").rglob("*-cache"))


def test_local_workers_give_the_local_results_and_are_gone_afterwards(cli):
    import multiprocessing

    result = cli(*COMPARE, "--workers", 2)
    assert not multiprocessing.active_children()
    assert (result.status, result.out) == (0, cli(*COMPARE).out)
    assert len(result.err.splitlines()) == 4


def test_a_notebook_sends_its_own_code_to_a_cluster(workspace, servers):
    source = "from sklearn.tree import DecisionTreeClassifier\nTREE = DecisionTreeClassifier()"
    options = {"metrics": "micro_f1", "keep_scores": True}

    async def cell_of_a_notebook(**where):
        (workspace / "own.py").write_text(source)
        return mljax.compare(["one.arff", "two.arff"], "own.py:TREE", **options, **where)

    here, there = (asyncio.run(cell_of_a_notebook(scheduler=at)) for at in (None, servers.address))
    assert there.to_frame().equals(here.to_frame()) and len(servers.starts()) == 2
    assert (there.scores("two", "TREE") == here.scores("two", "TREE")).all()


def test_a_nannys_only_worker_gives_a_cell_all_its_cores(cli, tmp_path_factory):
    preload = """
from mljax.runtime import blas
from mljax.study.run import cell

def counting(job, progress, compute=cell.compute):
    print(blas.libraries().info()[0]["num_threads"], file=open("threads", "w"), flush=True)
    return compute(job, progress)

cell.compute = counting
"""
    with servers_in(tmp_path_factory) as servers:
        servers.add_workers(preload, "--nthreads", "1")
        cli("compare", "one.arff", *OPTIONS, "--scheduler", servers.address)
        assert int((servers.folder / "threads").read_text()) == threads.cores()
