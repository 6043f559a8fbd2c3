"""The standard rivals on scikit-learn, in the manner of peers.py."""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse
from peers import Array, Timed, best_form, micro_f1, on_all_cores, timed
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC


def _hyperplane(x: Any, label: Array) -> tuple[Array, float]:
    """The weights and bias, with which predicting is far quicker than with SVC's own method."""
    if len(set(label)) < 2:
        return np.zeros(x.shape[1]), np.sign((2.0 * label - 1).sum())
    model = SVC(kernel="linear").fit(x, label)
    weights = model.coef_.toarray() if scipy.sparse.issparse(x) else model.coef_
    return weights[0], model.intercept_[0]


def _chain(known: Any, y: Array, asked: Any, order: Array) -> Array:
    def link(place: int) -> tuple[Array, float]:
        parts = known, y[:, order[:place]].astype(float)
        is_sparse = scipy.sparse.issparse(known)
        inputs = scipy.sparse.hstack(parts, "csr") if is_sparse else np.hstack(parts)
        return _hyperplane(inputs, y[:, order[place]])

    predicted, d = np.zeros((asked.shape[0], len(order))), known.shape[1]
    for place, (weights, bias) in enumerate(on_all_cores(link, range(len(order)))):
        margins = asked @ weights[:d] + predicted[:, order[:place]] @ weights[d:] + bias
        predicted[:, order[place]] = margins > 0
    return predicted


def cc(x: Array, y: Array, splits: Array) -> Timed:
    """The first split."""
    x, order = best_form(x), np.arange(y.shape[1])
    values = (micro_f1(y[~t], _chain(x[t], y[t], x[~t], order)) for t in splits[:1])
    return timed(values, len(splits))


def ecc(x: Array, y: Array, splits: Array) -> Timed:
    """Two of the first split's ten chains."""
    x, rng = best_form(x), np.random.default_rng(0)

    def chain(train: Array) -> Array:
        rows = rng.permutation(np.flatnonzero(train))[: round(0.67 * train.sum())]
        return _chain(x[rows], y[rows], x[~train], rng.permutation(y.shape[1]))

    values = (micro_f1(y[~t], chain(t) + chain(t) >= 1) for t in splits[:1])
    return timed(values, 5 * len(splits))


def clr(x: Array, y: Array, splits: Array) -> Timed:
    """The first split."""
    x, labels = best_form(x), y.shape[1]
    pairs = list(combinations(range(labels + 1), 2))

    def split(train: Array) -> float:
        known, truth, asked = x[train], y[train], x[~train]

        def margins(pair: tuple[int, int]) -> Array:
            j, k = pair
            rows = np.s_[:] if k == labels else truth[:, j] != truth[:, k]
            weights, bias = _hyperplane(known[rows], truth[rows, j])
            return asked @ weights + bias

        votes = np.zeros((labels + 1, asked.shape[0]))
        for (j, k), margin in zip(pairs, on_all_cores(margins, pairs), strict=True):
            votes[j] += margin > 0
            votes[k] += margin < 0
            if k == labels:
                ties[j] = margin / (2 + 2 * np.abs(margin))
        return micro_f1(y[~train], (votes[:-1] - votes[-1] + ties).T > 0)

    ties = np.zeros((labels, (~splits[0]).sum()))
    return timed(map(split, splits[:1]), len(splits))


def _lp(x: Array, y: Array, splits: Array, max_iter: int) -> Timed:
    x = best_form(x.astype(np.float32))

    def split(train: Array) -> float:
        sets, classes = np.unique(y[train], axis=0, return_inverse=True)
        model = LogisticRegression(max_iter=max_iter).fit(x[train], classes)
        return micro_f1(y[~train], sets[model.predict(x[~train])])

    on_all_cores(lambda _: LogisticRegression().C, range(16))  # Imports stay off the clock.
    return timed(np.mean(on_all_cores(split, every)) for every in [splits])


def lp(x: Array, y: Array, splits: Array) -> Timed:
    """All of the work, until it converges."""
    return _lp(x, y, splits, 5000)


def lp_default(x: Array, y: Array, splits: Array) -> Timed:
    """All of the work, for its default of at most 100 steps."""
    return _lp(x, y, splits, 100)


def forest(x: Array, y: Array, splits: Array) -> Timed:
    x = best_form(x.astype(np.float32))

    def split(train: Array) -> float:
        model = ExtraTreesRegressor(
            max_features="sqrt", bootstrap=True, oob_score=True, n_jobs=-1, random_state=0
        ).fit(x[train], y[train])
        cut = np.quantile(model.oob_prediction_, 1 - y[train].mean())
        return micro_f1(y[~train], model.predict(x[~train]) > cut)

    return timed(map(split, splits))
