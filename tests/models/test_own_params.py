"""Saving and loading the params of a user's own learner."""

import sys
from collections import namedtuple
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jaxtyping import Array, Float, Int
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import mljax
from mljax import mlknn
from mljax.ops.sparse import from_scipy
from tests.models.support import FORMAT_1, X, Y, rewritten


class Layer(NamedTuple):
    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]


class Plain(NamedTuple):
    first: jax.Array
    rest: object = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    layers: list[Layer]
    head: Layer
    steps: Int[Array, ""]
    activation: str = field(metadata={"static": True})


@dataclass
class Derived:
    w: jax.Array

    def __post_init__(self):
        self.twice = 2 * self.w


class PartlyKnown(NamedTuple):
    weights: "Float[Array, 'd L']"
    bias: "Float[Array, 'L']"
    rest: "OnlyForTypeCheckers"


def fit(x, y, *, where=None):
    raise AssertionError("Storage must not run the learner.")


MINE = mljax.Learner(name="mine", fit=fit, scores=fit, predict=fit)
W = jnp.arange(6.0).reshape(2, 3)
LAYER, OTHER = Layer(W, W[0]), Layer(W.T, W[:, 0])


@pytest.mark.parametrize(
    "params",
    [
        W,
        (W, [W.T, None, ()], 3, 0.5, True, "text"),
        {"w": {7: W}, "more": {"empty": W[:0], "mask": W > 2}},
        [np.array([1 / 3]), np.array([2**40]), W],
        Plain(W, Plain(W.astype(jnp.float16))),
        Network([LAYER, OTHER], OTHER, jnp.array(3), "relu"),
        jax.tree.map(lambda leaf: jnp.stack([leaf, -leaf]), LAYER),
        Plain(W, jax.tree.map(lambda leaf: jnp.stack([leaf, -leaf]), LAYER)),
        optax.adam(0.1).init(W),
    ],
    ids=["array", "tuple", "dict", "numpy", "named", "dataclass", "batch", "inner batch", "optax"],
)
def test_params_come_back_as_they_were(params, tmp_path):
    mljax.save(tmp_path / "m", params, learner=MINE)
    loaded = mljax.load(tmp_path / "m", learner=MINE)

    def same(found, expected):
        if isinstance(expected, dict | list | tuple | Network):
            assert type(found) is type(expected)
            found, expected = (vars(p) if isinstance(p, Network) else p for p in (found, expected))
            assert len(found) == len(expected)
            for key in expected if isinstance(expected, dict) else range(len(expected)):
                same(found[key], expected[key])
        else:
            assert type(found) is type(expected)
            assert_array_equal(found, expected, strict=True)

    same(loaded, params)


def test_params_may_hold_a_key_and_a_built_in_learners_sparse_params(tmp_path):
    inner = mlknn.fit(from_scipy(csr_array(X)), Y)
    mljax.save(tmp_path / "m", {"knn": inner, "key": jax.random.key(5)}, learner=MINE)
    loaded = mljax.load(tmp_path / "m", learner=MINE)
    assert loaded["key"] == jax.random.key(5)
    assert_array_equal(mlknn.scores(loaded["knn"], X), mlknn.scores(inner, X))


def test_a_plain_object_can_be_given_as_the_learner(tmp_path):
    plain = SimpleNamespace(fit=fit, scores=fit, predict=fit)
    mljax.save(tmp_path / "m", LAYER, learner=plain)
    assert type(mljax.load(tmp_path / "m", learner=plain)) is Layer


def test_a_class_that_the_learner_cannot_see_must_be_declared(tmp_path):
    hidden = namedtuple("Hidden", "w")
    with pytest.raises(ValueError, match=r"no class 'Hidden' with the fields 'w'.*params="):
        mljax.save(tmp_path / "m", hidden(W), learner=MINE)
    with pytest.raises(ValueError, match="not of the classes that mine declares"):
        mljax.save(tmp_path / "m", namedtuple("Layer", "weights bias")(*LAYER), learner=MINE)
    declared = replace(MINE, params=hidden)
    mljax.save(tmp_path / "m", hidden(W), learner=declared)
    assert type(mljax.load(tmp_path / "m", learner=declared)) is hidden


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (Layer(W, W[:, 0]), r"bias has shape \(2,\), where the rest need \(3,\)"),
        (Layer(W > 0, W[0]), "weights is bool, not float"),
        (PartlyKnown(W, W[:, 0], None), r"bias has shape \(2,\)"),
        (Derived(W), "twice is an attribute, but not a field"),
        (Plain(W, print), "rest is a builtin_function_or_method"),
        ({"a": {"b": W}, "a.b": W}, "the name 'a.b' is taken"),
        (W.astype(jnp.bfloat16), "bfloat16, which cannot be saved"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(params, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        mljax.save(tmp_path / "m", params, learner=MINE)
    assert not list(tmp_path.iterdir())


def test_a_file_needs_its_own_learner(tmp_path):
    mljax.save(tmp_path / "m", LAYER, learner=MINE)
    with pytest.raises(ValueError, match=r"params of 'mine'.*load\(path, learner="):
        mljax.load(tmp_path / "m")
    with pytest.raises(ValueError, match=r"params of 'mine', but learner= is Learner\('mlknn'\)"):
        mljax.load(tmp_path / "m", learner=mlknn)
    with pytest.raises(ValueError, match=r"params of 'br', but learner= is Learner\('mine'\)"):
        mljax.load(FORMAT_1 / "br.safetensors", learner=MINE)
    params = mljax.load(FORMAT_1 / "lift.safetensors", learner="liftpnl")
    with pytest.raises(ValueError, match="could not be loaded again"):
        mljax.save(tmp_path / "m", params, learner="br")


@pytest.mark.parametrize(
    "outline",
    [
        {"record": "this.Zen", "fields": {}},
        {"record": "Popen", "fields": {"args": {"value": "ls"}}},
        {"dict": [1]},
        {"key": "this"},
        "this",
        None,
    ],
)
def test_an_outline_cannot_name_code(outline, tmp_path):
    mljax.save(tmp_path / "m", W, learner=MINE)
    rewritten(tmp_path / "m", tmp_path / "m", lambda header, _: header.update(outline=outline))
    with pytest.raises(ValueError, match="not a valid model"):
        mljax.load(tmp_path / "m", learner=MINE)
    assert "this" not in sys.modules


def test_a_released_file_of_own_params_opens():
    loaded = mljax.load(FORMAT_1 / "additions" / "own.safetensors", learner=MINE)
    assert type(loaded["network"]) is Network and loaded["network"].activation == "relu"
    assert_array_equal(loaded["network"].layers[1].weights, W.T)
    assert loaded["rest"] == (None, 3) and loaded["key"] == jax.random.key(5)


def test_saved_building_blocks_open_for_a_learner_that_does_not_import_their_classes():
    own = mljax.Learner(name="own", fit=lambda x, y, where: None, scores=max, predict=max)
    params = mljax.load(FORMAT_1 / "building_blocks.model", learner=own)
    x, found = np.asarray(params["x"]), params["kmeans"]
    assert_allclose(found.centres, [x[found.groups == j].mean(0) for j in range(3)], atol=1e-5)
    for clusters, features in zip(params["clusters"], params["features"], strict=True):
        assert_allclose(mljax.lift.transform(clusters, x, 1), features, atol=1e-3)
