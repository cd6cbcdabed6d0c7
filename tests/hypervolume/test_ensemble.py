import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn.metrics import log_loss
from skorch.callbacks import Callback
from torch import nn

from skhv import HypervolumeLoss, HypervolumeNetClassifier, TabularNetwork
from skhv.hypervolume._calibration import Calibration, ScoredRows
from skhv.hypervolume._splitting import assign_folds


def logistic(n_rows, seed, intercept=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 10))
    return X, rng.random(n_rows) < special.expit(1.5 * X[:, 0] + intercept)


def folds(net, X, y, **params):
    """Fit, and return each row's validating member, or -1."""
    train, valid = net.fit(X, y, **params).get_split_datasets(X, y, **params)
    members = np.full(len(y), -1)
    members[valid.index] = valid.members[valid.index]
    is_held = members[:, None] == np.arange(net.module_.n_members)
    assert_array_equal(train.weights == 0, is_held)
    return members


class Start(Callback):
    def on_train_begin(self, net, **kwargs):
        self.module_ = copy.deepcopy(net.module_)


def test_each_member_trains_as_it_would_alone(data):
    X, y = data
    net = HypervolumeNetClassifier(
        xi=-1,
        n_members=3,
        stacking=False,
        optimizer=torch.optim.SGD,
        lr=0.1,
        clip_norm=0.3,
        label_smoothing=0,
        batch_size=-1,
        max_epochs=1,
        callbacks=[("start", Start())],
        random_state=0,
    )
    members = folds(net, X, y)
    for member in range(3):
        alone = copy.deepcopy(dict(net.callbacks_)["start"].module_).train()
        rows = members != member
        logits = alone(torch.tensor(X[rows]))[:, member]
        HypervolumeLoss(xi=-1)(logits, torch.tensor(y[rows])).backward()
        assert nn.utils.clip_grad_norm_(alone.parameters(), 0.3) > 0.3
        torch.optim.SGD(alone.members.parameters(), lr=0.1).step()
        for ours, expected in zip(
            net.module_.members.parameters(), alone.members.parameters(), strict=True
        ):
            torch.testing.assert_close(ours[member], expected[member])


def test_validation_scores_each_row_by_the_member_that_never_saw_it(net, data):
    X, y = data
    members = folds(net.set_params(stacking=False), X, y)
    network, held = net.module_, np.flatnonzero(members >= 0)
    scores = network.average(torch.tensor(X), None, None)[held, members[held]]
    calibration = network.calibration
    logits = scores * calibration.inverse_temperature + calibration.bias
    proba = (logits + calibration.log_prior).softmax(1)
    proba = proba.lerp(torch.tensor(1 / 3), calibration.label_noise)
    expected = -proba[range(len(held)), y[held]].log().mean().item()
    assert min(net.history[:, "valid_loss"]) == pytest.approx(expected, rel=1e-4)
    assert np.bincount(members[held]) == pytest.approx([0.15 * len(y)] * 6, abs=4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_groups_and_copies_stay_in_one_fold(net, convert):
    X, y = logistic(60, 0)
    rows = np.arange(300) % 60
    net.set_params(max_epochs=1)
    assert not np.ptp(
        folds(net, convert(X[rows]), y[rows]).reshape(5, 60), axis=0
    ).any()
    X, y = logistic(300, 0)
    members = folds(net, convert(X), y, groups=rows)
    assert not np.ptp(members.reshape(5, 60), axis=0).any()
    assert set(members) == {-1, *range(6)}


def test_rows_that_are_equal_by_chance_are_no_copies(net):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(1500, 3)), rng.integers(2, size=1500)
    members = folds(net.set_params(max_epochs=1), X, y)
    assert len(set(members[(X == 0).all(axis=1)])) > 3


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=2),
    st.integers(1, 6),
)
def test_no_fold_splits_a_unit_or_takes_a_whole_class(rows, n_folds):
    codes, groups = np.transpose(rows)
    units = np.unique(groups, return_inverse=True)[1]
    found = assign_folds(codes, units, 0.15, n_folds, np.random.default_rng(0))
    assert len(set(zip(units, found, strict=True))) == len(set(units))
    assert all(set(codes[found != fold]) == set(codes) for fold in range(n_folds))


def test_copies_do_not_make_the_model_overconfident():
    (X, y), (X_new, y_new) = logistic(300, 0), logistic(4000, 1)
    rows = np.repeat(np.arange(300), 4)
    net = HypervolumeNetClassifier(random_state=0).fit(X[rows], y[rows])
    assert log_loss(y_new, net.predict_proba(X_new)) < 0.62


def test_validation_rows_that_lack_a_class_do_not_erase_it(net, data):
    X, y = data
    net.fit(X, y, X_val=X[y > 0], y_val=y[y > 0])
    assert net.module_.calibration.bias.abs().max() < 1e-6
    with pytest.raises(ValueError, match="all have the label 1"):
        net.fit(X, y, X_val=X[y == 1], y_val=y[y == 1])


def test_tiny_tables_are_calibrated():
    X_new, y_new = logistic(2000, 99)
    gaps = []
    for seed in range(20):
        net = HypervolumeNetClassifier(random_state=seed).fit(*logistic(30, seed))
        confidence = net.predict_proba(X_new).max(axis=1).mean()
        gaps.append(confidence - net.score(X_new, y_new))
    assert abs(np.mean(gaps)) < 0.07


def test_a_rare_class_keeps_its_rate():
    (X, y), (X_new, y_new) = logistic(4000, 0, -5), logistic(20_000, 1, -5)
    net = HypervolumeNetClassifier(random_state=0).fit(X, y)
    proba, truth = net.predict_proba(X_new)[:, 1], special.expit(1.5 * X_new[:, 0] - 5)
    assert proba.mean() == pytest.approx(y.mean(), rel=0.2)
    assert log_loss(y_new, proba) < 1.1 * log_loss(y_new, truth)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_calibration_is_the_optimum_of_its_objective(noise):
    rng, n = np.random.default_rng(0), 2000
    scores, weights = rng.normal(size=(n, 2, 3)), rng.uniform(0.5, 1.5, n)
    logits = 4 * scores[:, 0] + scores[:, 1] + [1, 0, 0]
    labels = (logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    labels = np.where(rng.random(n) < noise, rng.integers(3, size=n), labels)
    offset = np.array([0.0, -1.0, 0.5])

    def compute_objective(values):
        logits = np.exp(values[0]) * scores[:, 0] + values[2] * scores[:, 1]
        proba = special.softmax(logits + offset + values[3:], 1)
        losses = -np.log((1 - values[1]) * proba[np.arange(n), labels] + values[1] / 3)
        penalty = np.dot([3, 0, 10, 8, 8, 8], values**2) / 2 + 10 * values[1]
        return losses @ weights / weights.mean() + penalty

    rows = ScoredRows.from_tensors(*map(torch.tensor, [scores, labels, weights]))
    found = Calibration(log_prior=offset, n_stages=1).fit(rows)
    bounds = [(-5, 5), (0, 0.9), *[(-5, 5)] * 4]
    expected = optimize.minimize(compute_objective, np.full(6, 0.1), bounds=bounds).x
    actual = [found.inverse_temperature.log(), found.label_noise]
    assert_allclose([*actual, *found.stage_weights, *found.bias], expected, atol=0.03)
    assert float(found.label_noise) == pytest.approx(noise, abs=0.05)


def test_the_network_averages_its_weights_in_any_loop(data):
    X, y = data
    for module in TabularNetwork(X, 3), nn.Sequential(TabularNetwork(X, 3)):
        net = HypervolumeNetClassifier(module, max_epochs=10, random_state=0)
        assert net.fit(X, y).score(X, y) > 0.85
    network = TabularNetwork(X, 3, averaging=0)
    network(rows := torch.tensor(X)).sum().backward()
    torch.optim.SGD(network.members.parameters(), lr=1e-3).step()
    torch.testing.assert_close(network.eval()(rows), network.train()(rows))
