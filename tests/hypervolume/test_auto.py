import pickle
from copy import deepcopy
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, recall_score
from skorch.callbacks import Callback, Checkpoint, EarlyStopping
from torch import nn

from skhv import HypervolumeNetClassifier
from skhv.hypervolume._calibration import Calibration, ScoredRows

MEAN, BOUNDED = ("cross_entropy", np.inf, 0.1), ("bounded", 0, 0)


def ruled(n_rows, flipped=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    return X, (X[:, 0] * X[:, 1] + X[:, 2] > 0.5) ^ (rng.random(n_rows) < flipped)


def stages(net):
    return list(dict.fromkeys(net.history[:, ("loss_name", "xi", "label_smoothing")]))


def kept(net):
    return min(net.history, key=lambda epoch: epoch["valid_loss"])


def perceptron(n_outputs=2):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, n_outputs))


@cache
def _fit_on_flipped(module):
    net = HypervolumeNetClassifier(module, random_state=0)
    if module is not None:
        net.set_params(loss="bounded", xi=0)
    assert net.fit(*ruled(3000, flipped=0.2)).best_loss_name_ == "bounded"
    return net


def fitted_on_flipped(module=None):
    return deepcopy(_fit_on_flipped(module))


@pytest.fixture
def net():
    return HypervolumeNetClassifier(patience=2, random_state=0)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [(np.inf, 0.1), (-1, 0)]),
        ({"xi": np.inf}, [(np.inf, 0.1), (np.inf, 0)]),
        ({"label_smoothing": 0.2}, [(np.inf, 0.2), (-1, 0.2)]),
        ({"xi": np.inf, "label_smoothing": 0.1}, [(np.inf, 0.1)]),
    ],
)
def test_clean_labels_get_a_trial_of_what_is_auto(net, params, expected):
    net.set_params(**params).fit(*ruled(800))
    assert stages(net)[:2] == [("cross_entropy", *pair) for pair in expected]
    assert (net.xi_, net.best_xi_) == (np.inf, kept(net)["xi"])


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [MEAN, BOUNDED]),
        ({"xi": np.inf}, [MEAN]),
        ({"loss": "bounded"}, [("bounded", -2, 0), ("bounded", -1, 0)]),
        ({"loss": "bounded", "xi": 0}, [BOUNDED, ("bounded", np.inf, 0)]),
        (
            {"loss": nn.CrossEntropyLoss(reduction="none")},
            [("CrossEntropyLoss", np.inf, 0)],
        ),
    ],
)
def test_noisy_labels_get_the_bounded_loss_if_the_choice_is_open(net, params, expected):
    net.set_params(**params).fit(*ruled(1500, flipped=0.15))
    assert stages(net)[:2] == expected
    assert kept(net)["label_noise"] == pytest.approx(0.3, abs=0.08)
    assert net.n_iter_ < net.max_epochs


def test_a_winning_trial_reaches_the_mean_and_the_lower_rate_in_one_step():
    net = fitted_on_flipped()
    steps = list(dict.fromkeys(net.history[:, ("loss_name", "xi", "lr")]))
    assert steps[1:] == [("bounded", 0, 0.012), ("bounded", np.inf, 0.002)]


@pytest.mark.parametrize("module", [None, perceptron(), perceptron(1)])
def test_probabilities_suit_labels_as_noisy_as_those_given(module):
    net = fitted_on_flipped(module)
    X_new, y_new = ruled(20_000, flipped=0.2, seed=1)
    confidence = net.predict_proba(X_new).max(axis=1).mean()
    assert confidence == pytest.approx(net.score(X_new, y_new), abs=0.03)


def test_the_default_makes_fewer_errors_after_wrong_labels():
    (X, y), new = ruled(3000, flipped=0.2), ruled(20_000, seed=1)
    mean = HypervolumeNetClassifier(xi=np.inf, random_state=0).fit(X, y)
    assert 1 - fitted_on_flipped().score(*new) < 0.8 * (1 - mean.score(*new))


def test_the_bounded_trial_goes_on_to_learn_a_slow_interaction():
    gains = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(9000, 8)).astype(np.float32)
        y = np.where(X[:, 7] > 0, X[:, 6] > 0, 2 + (X[:, :3].prod(axis=1) > 0))
        given = np.where(rng.random(9000) < 0.25, rng.integers(4, size=9000), y)
        hidden = nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        module = nn.Sequential(*hidden, nn.Linear(64, 4))
        auto, mean = (
            HypervolumeNetClassifier(module, xi=xi, random_state=seed)
            .fit(X[:1500], given[:1500])
            .score(X[1500:], y[1500:])
            for xi in ("auto", np.inf)
        )
        gains.append(auto - mean)
    assert np.mean(gains) > 0.04


@pytest.mark.parametrize("labels", ["rare and random", "few"])
def test_the_default_does_no_harm_where_labels_say_little(labels):
    (X, y), (X_new, y_new) = (
        ruled(100 if labels == "few" else 1500),
        ruled(9000, seed=1),
    )
    if labels == "rare and random":
        y, y_new = (np.random.default_rng(n).random(n) < 0.03 for n in (1500, 9000))
    losses = {"auto": 0, np.inf: 0}
    for xi, seed in product(losses, range(3)):
        net = HypervolumeNetClassifier(xi=xi, random_state=seed).fit(X, y)
        losses[xi] += log_loss(y_new, net.predict_proba(X_new))
    assert losses["auto"] < 1.05 * losses[np.inf]


def test_uncertain_outcomes_get_no_trial_and_no_cut():
    X, _ = ruled(3000)
    y = X[:, 0] > np.random.default_rng(1).logistic(size=len(X))
    net = HypervolumeNetClassifier(random_state=0).fit(X, y)
    assert stages(net) == [MEAN]
    assert set(net.history[:, "lr"]) == {0.012}
    assert net.n_iter_ < 12


def test_on_clean_labels_a_users_module_gives_its_own_probabilities(net):
    X, y = ruled(1500)
    net.set_params(module=perceptron()).fit(X, y)
    assert_allclose(net.predict_proba(X), net.forward(X).softmax(1), atol=1e-6)


def test_a_rare_class_survives_the_bounded_loss():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 8000, p=[0.4, 0.3, 0.28, 0.02])
    X = rng.normal(size=(8000, 4)) + 4 * np.eye(4)[y]
    given = np.where(rng.random(8000) < 0.25, rng.integers(4, size=8000), y)
    net = HypervolumeNetClassifier(random_state=0).fit(X[:3000], given[:3000])
    assert BOUNDED in stages(net)
    assert recall_score(y[3000:], net.predict(X[3000:]), average=None).min() > 0.8


@pytest.mark.parametrize("way", ["pickle", "weights", "checkpoint", "load_best"])
def test_the_calibration_of_a_users_module_goes_with_its_weights(net, way, tmp_path):
    X, y = ruled(1500, flipped=0.2)
    saver = Checkpoint(dirname=tmp_path)
    net.set_params(module=perceptron(), loss="bounded", xi=0, lr=0.05)
    net.set_params(callbacks=[saver]).fit(X, y)
    expected = net.predict_proba(X)
    assert expected.max() < 0.97 < net.forward(X).softmax(1).max()
    assert_array_equal(net.predict(X), net.forward(X).argmax(1))
    other = clone(net).set_params(callbacks=None)
    if way == "pickle":
        other = pickle.loads(pickle.dumps(net))
    elif way == "weights":
        net.save_params(f_params=tmp_path / "weights.pt")
        perceptron().load_state_dict(torch.load(tmp_path / "weights.pt"))
        other.set_params(max_epochs=1).fit(X, y).load_params(tmp_path / "weights.pt")
    elif way == "checkpoint":
        other.set_params(max_epochs=1).fit(X, y).load_params(checkpoint=saver)
    else:
        stopper = EarlyStopping(patience=200, threshold=0, load_best=True)
        other.set_params(callbacks=[stopper]).fit(X, y)
    assert_allclose(other.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_that_is_slow_to_learn_does_not_pass_for_noise(seed):
    X, _ = ruled(1000, seed=seed)
    y = X[:, 0] * X[:, 1] > 1.8
    net = HypervolumeNetClassifier(perceptron(), random_state=seed).fit(X, y)
    plain = clone(net).set_params(xi=np.inf).fit(X, y)
    assert kept(net)["valid_loss"] <= kept(plain)["valid_loss"] + 0.01
    assert net.predict(X).any() >= plain.predict(X).any()


@pytest.mark.parametrize("module", [None, perceptron()])
def test_clean_validation_rows_do_not_hide_noisy_training_rows(module):
    X_val, y_val = ruled(1000, seed=1)
    net = HypervolumeNetClassifier(module, random_state=0)
    net.fit(*ruled(2000, flipped=0.2), X_val=X_val, y_val=y_val)
    assert "bounded" in net.history[:, "loss_name"]
    before = net.history[net.history[:, "loss_name"].index("bounded") - 1]
    assert before["label_noise"] < 0.02 < before["train_label_noise"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_more_training_is_not_held_to_the_bounded_loss(method):
    net = fitted_on_flipped().set_params(warm_start=True)
    (X, y), start = ruled(3000, seed=1), net.n_iter_
    y ^= X[:, 2] < -1
    before = net.set_params(max_epochs=10).score(X, y)
    for _ in range(1 if method == "fit" else 20):
        getattr(net, method)(X, y)
    assert net.history[start, ("loss_name", "xi")] == MEAN[:2]
    assert net.score(X, y) > before + 0.05
    # The calibration for a fifth of the labels wrong allows no more than about 0.8.
    assert np.median(net.predict_proba(X).max(axis=1)) > 0.9


@pytest.mark.parametrize("module", [None, perceptron(), perceptron(1)])
def test_probabilities_stay_calibrated_in_partial_fit_after_the_bounded_loss(module):
    net = fitted_on_flipped(module).set_params(loss=None)
    X_new, y_new = ruled(10_000, flipped=0.2, seed=1)
    before = log_loss(y_new, net.predict_proba(X_new))
    for seed, n_rows in enumerate([1, 10, 200, 3000, 3000], start=2):
        net.partial_fit(*ruled(n_rows, flipped=0.2, seed=seed))
        net = pickle.loads(pickle.dumps(net))
        assert log_loss(y_new, net.predict_proba(X_new)) < before + 0.03
    assert net.history[-1, "loss_name"] == "cross_entropy"


def test_long_stream_after_bounded_loss_is_calibrated_near_the_boundary():
    net = fitted_on_flipped()
    for seed in range(2, 62):
        net.partial_fit(*ruled(200, flipped=0.2, seed=seed))
    X, y = ruled(40_000, flipped=0.2, seed=1)
    probabilities = net.predict_proba(X)[:, 1]
    is_uncertain = (probabilities >= 0.5) & (probabilities < 0.7)
    expected = pytest.approx(y[is_uncertain].mean(), abs=0.06)
    assert probabilities[is_uncertain].mean() == expected


def test_a_chunk_of_mistakes_does_not_flatten_every_probability():
    net = fitted_on_flipped()
    X, y = ruled(3000, flipped=0.2, seed=1)
    missed = np.flatnonzero(net.predict(X) != y)[:200]
    net.partial_fit(X[missed], y[missed])
    # It was 0.8. A calibration that believed this chunk would give at most 0.55.
    assert net.predict_proba(X).max(axis=1).mean() > 0.59


def test_a_chunk_too_small_for_a_step_leaves_the_probabilities(net):
    X, y = ruled(800, flipped=0.2)
    net.set_params(module=perceptron(), loss="bounded", iterator_train__drop_last=True)
    before = net.set_params(batch_size=100).fit(X, y).predict_proba(X)
    assert_array_equal(net.partial_fit(X[:5], y[:5]).predict_proba(X), before)


@pytest.mark.parametrize("n_rows", [4, 500])
def test_a_calibration_that_follows_chunks_finds_their_share_of_random_labels(n_rows):
    rng, found = np.random.default_rng(0), Calibration(1.0, 0.05)
    n_steps = n_rows // 4
    for _ in range(2000 // n_rows):
        truth, random = rng.integers(5, size=(2, n_rows))
        labels = torch.tensor(np.where(rng.random(n_rows) < 0.4, random, truth))
        scores = 20 * torch.eye(5)[truth]
        found.update(ScoredRows.from_tensors(scores[:, None], labels, None), n_steps)
    assert float(found.label_noise) == pytest.approx(0.4, abs=0.06)


class Masking(nn.Sequential):
    def forward(self, X):
        is_barred = (X[:, 2:] < -1.5) & torch.tensor([False, True])
        return super().forward(X).masked_fill(is_barred, -np.inf)


@pytest.mark.parametrize("loss", [None, "bounded"])
def test_a_masked_class_stays_impossible(loss):
    X, y = ruled(2000)
    y &= X[:, 2] >= -1.5
    net = HypervolumeNetClassifier(Masking(*perceptron()), loss=loss, random_state=0)
    assert not net.fit(X, y).predict_proba(X[X[:, 2] < -1.5])[:, 1].any()
    assert min(epoch.get("label_noise", 1) for epoch in net.history) < 0.01


def test_a_failed_warm_start_does_not_change_the_next(net, monkeypatch):
    X, y = ruled(800)
    twin = pickle.loads(pickle.dumps(net.set_params(warm_start=True).fit(X, y)))
    with monkeypatch.context() as patch:
        patch.setattr(type(net), "on_epoch_end", lambda *args, **kwargs: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            net.fit(X, y)
    assert_array_equal(net.fit(X, y).predict_proba(X), twin.fit(X, y).predict_proba(X))


class InTheTrial(Callback):
    def __init__(self, act):
        self.act = act

    def on_epoch_begin(self, net, **kwargs):
        if net.criterion_.label_smoothing == 0:
            self.act(net)


@pytest.mark.parametrize("flipped", [0, 0.2])
def test_a_losing_trial_ends_early_and_leaves_no_trace(net, flipped):
    X, y = ruled(800, flipped)
    spoil = InTheTrial(lambda net: [p.data.zero_() for p in net.module_.parameters()])
    net.set_params(callbacks=[spoil]).fit(X, y)
    assert net.history[:, "label_smoothing"].count(0) == net.patience
    last = net.history[-1]
    assert (last["loss_name"], last["xi"], last["label_smoothing"]) == MEAN
    assert last["lr"] < net.history[0, "lr"]
    assert last["valid_acc"] == pytest.approx(kept(net)["valid_acc"], abs=0.03)


def test_a_trial_that_runs_out_of_epochs_leaves_the_model(net):
    X, y = ruled(800, flipped=0.2)
    spoil = InTheTrial(lambda net: [p.data.zero_() for p in net.module_.parameters()])
    before = net.fit(X, y).history[:, "loss_name"].index("bounded")
    expected = net.set_params(max_epochs=before).fit(X, y).predict_proba(X)
    net.set_params(callbacks=[spoil], max_epochs=before + 1).fit(X, y)
    assert_array_equal(net.predict_proba(X), expected)
    assert net.partial_fit(X, y).history[-1, "loss_name"] == "cross_entropy"


@pytest.mark.parametrize("flipped", [0, 0.2])
def test_a_warm_start_that_fails_in_the_trial_is_undone(net, flipped):
    X, y = ruled(800, flipped)
    fail = InTheTrial(lambda net: 1 / 0)
    net.set_params(callbacks=[fail], max_epochs=2, warm_start=True)
    before = net.fit(X, y).predict_proba(X)
    with pytest.raises(ZeroDivisionError):
        net.set_params(max_epochs=200).fit(X, y)
    assert_array_equal(net.predict_proba(X), before)
    assert stages(net.partial_fit(X, y)) == [MEAN]
