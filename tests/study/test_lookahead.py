"""Compiling the next cells while one runs, which no result or message may show."""

import threading
import warnings

import pytest

import mljax
from mljax.evaluation.engine import threads
from mljax.runtime import programs
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

ROOMY, TIGHT = 4_000_000_137, "3GB"  # The odd one has traces of its own.
X, Y = noisy(n=47, d=3, labels=2)


@pytest.fixture
def compiled_by(monkeypatch):
    """For each piece that is compiled, whether that was in the caller's thread."""
    monkeypatch.setattr(threads, "cores", lambda: 2)
    found, lowered, caller = {}, programs._lowered, threading.current_thread()

    def spy(piece, *key):
        found[piece.name] = threading.current_thread() is caller
        return lowered(piece, *key)

    monkeypatch.setattr(programs, "_lowered", spy)
    return found


@pytest.mark.slow
def test_later_cells_compile_in_another_thread_with_the_same_results(compiled_by):
    def compared(memory):
        learners = ["mlknn", ("llsf", {"beta": [0.1, 1.0]})]
        options = {"metrics": "micro_f1", "selection": {"on": "validation"}, "memory": memory}
        return mljax.compare((X, Y), learners, **options).to_frame()

    in_turn = compared(TIGHT)
    assert compiled_by["llsf.fit"]
    compiled_by.clear()
    assert compared(ROOMY).equals(in_turn)
    compiled_by.clear()
    mljax.compare((X[:, :2], Y), ["mlknn", "llsf"], memory=ROOMY)
    assert not compiled_by["llsf.fit"] and not compiled_by["distances.centre"]


def test_cells_that_compile_side_by_side_share_their_stages(monkeypatch):
    names, lowered = [], programs._lowered
    monkeypatch.setattr(threads, "cores", lambda: 2)
    monkeypatch.setattr(programs, "_lowered", lambda p, *k: names.append(p.name) or lowered(p, *k))
    learners = [("mlknn", {"k": [3]}), ("mlknn", {"k": [4]}), "llsf"]
    mljax.compare((X[:, :1], Y), dict(zip("abc", learners, strict=True)), memory=ROOMY + 2)
    assert names.count("neighbourhood.histogram") == names.count("pipeline.measure") == 1


@pytest.mark.slow
def test_warnings_and_failures_come_once_from_their_own_cells(compiled_by):
    learners = [("mlknn", {"k": [40]}), ("rank_svm", {"degree": [3]}), "prior"]

    def said(memory):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mljax.compare((X, Y), learners, metrics="micro_f1", memory=memory)
        return [str(warning.message) for warning in caught]

    ahead = said(ROOMY)
    assert not compiled_by["rank_svm.fit"]
    assert any("degree has no effect" in text for text in ahead)
    assert any("mlknn on" in text and "failed" in text for text in ahead)
    assert ahead == said(TIGHT)


def test_a_users_learner_is_traced_in_the_callers_thread(compiled_by):
    seen = set()

    def fit(x, y, *, key=None, where=None):
        seen.add(threading.current_thread())
        return mljax.prior.fit(x, y, where=where)

    mine = mljax.Learner(
        name="mine", fit=fit, scores=mljax.prior.scores, predict=mljax.prior.predict
    )
    mljax.compare((X, Y), ["prior", mine, "mlknn"], metrics="micro_f1", memory=ROOMY)
    assert seen == {threading.current_thread()}
