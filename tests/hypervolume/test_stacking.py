import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from skhv import HypervolumeNetClassifier
from skhv.hypervolume._stacking.boosting import BoostedTrees
from skhv.hypervolume._stacking.cross_fitting import Labels
from skhv.hypervolume._stacking.crosses import CrossEncoder
from skhv.hypervolume._stacking.linear import LinearModel


def make_requests(row_count, seed):
    """Each of 700 users is allowed one of two actions, whose order matters."""
    rng = np.random.default_rng(seed)
    user = rng.integers(700, size=row_count)
    action = rng.choice(["read", "write"], row_count)
    is_allowed = (np.random.default_rng(0).random(700) < 0.5)[user] ^ (action == "read")
    return pd.DataFrame({"user": 1000 + 7 * user, "action": action}), is_allowed


def make_remarks(row_count, seed):
    """The label depends on the order of two words, and on an amount."""
    rng = np.random.default_rng(seed)
    words = rng.choice([f"word{index}" for index in range(50)], (row_count, 4))
    is_late = rng.random(row_count) < 0.5
    phrases = np.where(is_late, "payment before delivery", "delivery before payment")
    amount = rng.normal(size=row_count)
    X = pd.DataFrame({"remarks": list(map(" ".join, np.c_[words, phrases]))})
    y = rng.random(row_count) < expit(6 * is_late - 3 + amount)
    return X.assign(amount=amount), y


@pytest.fixture(scope="module")
def text_net():
    net = HypervolumeNetClassifier(max_epochs=4, random_state=0)
    return net.fit(*make_remarks(600, 0))


@pytest.mark.parametrize("convert", [int, "user {}".format])
def test_learns_pairs_of_identifiers(convert):
    X, y = make_requests(6000, 1)
    X["user"] = X["user"].map(convert)
    net = HypervolumeNetClassifier(max_epochs=3, random_state=0).fit(X[:5000], y[:5000])
    assert net.score(X[5000:], y[5000:]) > 0.9


def test_trees_learn_exact_values_that_the_network_misses():
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(9000, 1))
    y = (rng.random(100) < 0.3)[X[:, 0]]
    losses = {}
    for stacking in True, False:
        net = HypervolumeNetClassifier(stacking=stacking, max_epochs=3, random_state=0)
        losses[stacking] = log_loss(y, net.fit(X, y).predict_proba(X))
    assert losses[True] < 0.1 < 0.4 < losses[False]


def test_learns_word_order(text_net):
    X, y = make_remarks(2000, 1)
    assert roc_auc_score(y, text_net.predict_proba(X)[:, 1]) > 0.93


def test_stacked_net_pickles_and_exports(text_net):
    X, _ = make_remarks(9, 1)
    expected = text_net.predict_proba(X)
    stored = pickle.dumps(text_net)
    assert b"_stacking" not in stored
    assert_array_equal(pickle.loads(stored).predict_proba(X), expected)
    shapes = {"X": {0: torch.export.Dim("rows", max=10**9)}}
    program = torch.export.export(
        text_net.module_, (), text_net.encode(X), dynamic_shapes=shapes
    )
    logits = program.module()(**text_net.encode(X[:3]))
    assert_allclose(logits.softmax(1).detach(), expected[:3], atol=1e-5)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_more_training_overrides_outdated_stages(text_net, method):
    net = pickle.loads(pickle.dumps(text_net)).set_params(warm_start=True)
    for seed in range(1, 2 if method == "fit" else 16):
        X, y = make_remarks(600, seed)
        getattr(net.set_params(max_epochs=20), method)(X, ~y)
    X, y = make_remarks(2000, 99)
    assert net.score(X, ~y) > 0.85


@pytest.mark.parametrize("row_count", [1, 50])
def test_warm_start_on_few_rows_keeps_the_stages(text_net, row_count):
    net = pickle.loads(pickle.dumps(text_net)).set_params(warm_start=True)
    X, y = make_remarks(2000, 1)
    expected = log_loss(y, net.predict_proba(X))
    net.fit(*make_remarks(row_count, 2))
    assert log_loss(y, net.predict_proba(X)) < expected + 0.05


def test_learns_text_without_spaces():
    rng = np.random.default_rng(0)
    characters = rng.integers(0x4E00, 0x4E00 + 200, (600, 12)).astype("u4").view("U1")
    y = rng.random(600) < 0.5
    characters[y, 4:6] = list("退款")
    X = pd.DataFrame({"text": list(map("".join, characters))})
    net = HypervolumeNetClassifier(text_features=["text"], max_epochs=2, random_state=0)
    assert net.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("stage", [BoostedTrees, LinearModel])
def test_out_of_fold_scores_do_not_leak_the_labels_of_a_unit(stage, class_count):
    rng = np.random.default_rng(0)
    units = np.arange(300).repeat(3)
    codes = rng.integers(class_count, size=300)[units]
    labels = Labels(codes, np.ones(900), units, np.zeros(class_count), seed=0)
    if stage is BoostedTrees:
        matrix = rng.normal(size=(300, 10))[units]
        model, scores = stage.cross_fit(matrix, labels, n_levels=[])
    else:
        matrix = sparse.csr_array(np.eye(300)[units])
        model, scores = stage.cross_fit(matrix, labels)
    assert np.mean(scores.argmax(axis=1) == codes) < 1 / class_count + 0.1
    assert np.mean(model.predict(matrix).argmax(axis=1) == codes) > 0.65


def test_stages_follow_sample_weights():
    X, y = make_remarks(1200, 0)
    is_inverted = np.arange(1200) % 3 > 0
    net = HypervolumeNetClassifier(max_epochs=1, random_state=0)
    net.fit(X, y ^ is_inverted, sample_weight=np.where(is_inverted, 0.01, 1))
    X_new, y_new = make_remarks(500, 1)
    text_scores, tree_scores = net.encode(X_new)["X"][:, [1, 3]].T
    assert roc_auc_score(y_new, text_scores) > 0.85 < roc_auc_score(y_new, tree_scores)


@given(arrays("f4", (12, 2), elements=st.sampled_from([0, -0.0, 1, 2, np.nan])))
def test_crosses_count_the_shared_values(matrix):
    column_pairs = np.array([(0, 0), (1, 1), (0, 1)])
    crosses = CrossEncoder.fit(matrix, column_pairs).transform(matrix)
    values = np.nan_to_num(matrix, nan=-1)
    is_equal = values[:, None] == values
    expected = is_equal.sum(axis=2) + is_equal.all(axis=2)
    is_other_row = ~np.eye(12, dtype=bool)
    actual = (crosses @ crosses.T).toarray()
    assert_array_equal(actual[is_other_row], expected[is_other_row])
