from math import inf

import pytest
import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EpochScoring
from torch import nn

from skhv import (
    EpochXiScheduler,
    HypervolumeLoss,
    HypervolumeNetClassifier,
    PlateauXiScheduler,
)

X, y = torch.linspace(-1, 1, 240).view(60, 4), torch.arange(60) % 3


class Script(Callback):
    """Records given values as 'score'; the last repeats."""

    def __init__(self, values=(1,)):
        self.values = values

    def on_epoch_end(self, net, **kwargs):
        net.history.record(
            "score", self.values[min(len(net.history), len(self.values)) - 1]
        )


def plain_net(callbacks, epochs, xi=-2, **params):
    net = NeuralNetClassifier(
        nn.Linear(4, 3),
        criterion=HypervolumeLoss,
        criterion__xi=xi,
        callbacks=callbacks,
        max_epochs=epochs,
        lr=0.1,
        verbose=0,
        **params,
    )
    return net.fit(X, y)


@pytest.mark.parametrize(
    ("schedule", "expected", "lr"),
    [
        ("constant", [-2, -2, -2, -2, -2], 0.001),
        ("then_mean", [-2, -2, inf, inf, inf], 0.001),
        ("steps", [-2, -2, -1, 0, 0], 0.001),
        ("steps_then_mean", [-2, -2, -1, 0, inf], 0.01),
        ([-3, 5, -0.5], [-2, -2, -0.5, 5, 5], 0.001),
    ],
)
def test_plateaus_raise_xi_and_then_cut_the_rate(schedule, expected, lr):
    net = plain_net(
        [Script(), PlateauXiScheduler(schedule, monitor="score", patience=1)], 5
    )
    assert net.history[:, "xi"] == expected
    assert net.optimizer_.param_groups[0]["lr"] == pytest.approx(lr)


def test_progress_restarts_the_wait():
    scheduler = PlateauXiScheduler(monitor="score", patience=2, tol=0.5)
    net = plain_net([Script([9, 9, 8, 7.9, 7.8]), scheduler], 6)
    assert net.history[:, "xi"] == [-2] * 5 + [-1]


def test_the_direction_follows_the_scorer():
    rising = EpochScoring(
        lambda net, X, y: len(net.history), lower_is_better=False, name="score"
    )
    net = plain_net([rising, PlateauXiScheduler(monitor="score", patience=1)], 4)
    assert net.history[:, "xi"] == [-2] * 4


def test_changing_xi_keeps_the_optimizers_state():
    net = plain_net([EpochXiScheduler({2: 0, 4: inf})], 4, optimizer=torch.optim.Adam)
    assert net.history[:, "xi"] == [-2, 0, 0, inf]
    assert {state["step"].item() for state in net.optimizer_.state.values()} == {4}


def test_early_stopping_waits_for_the_last_value():
    net = HypervolumeNetClassifier(nn.Linear(4, 3), xi=-1, lr=0, patience=2).fit(X, y)
    assert net.history[:, "xi"] == [-1, -1, -1, 0, 0, inf, inf]
    assert (net.xi_, net.best_xi_, net.n_iter_) == (-1, -1, 7)
    net.set_params(callbacks=[EpochXiScheduler({1: -3, 9: 0})]).fit(X, y)
    assert net.history[:, "xi"] == [-3] * 8 + [0] * 3
    assert net.set_params(early_stopping=False, max_epochs=15).fit(X, y).n_iter_ == 15


def test_without_validation_there_are_no_plateaus():
    net = HypervolumeNetClassifier(
        xi=-2, lr=0, patience=1, train_split=None, max_epochs=6
    )
    assert net.fit(X, y).history[:, "xi"] == [-2] * 6
    assert net.set_params(xi="auto").fit(X, y).xi_ == inf


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        (PlateauXiScheduler("step"), "steps_then_mean"),
        (PlateauXiScheduler(monitor="valid_los"), "valid_loss"),
        (PlateauXiScheduler(patience=0), "patience"),
        (EpochXiScheduler({0: -1}), "counted from 1"),
    ],
)
def test_bad_settings(scheduler, message):
    with pytest.raises(ValueError, match=message):
        plain_net([scheduler], 1)


def test_another_criterion_is_refused():
    net = NeuralNetClassifier(nn.Linear(4, 3), callbacks=[PlateauXiScheduler()])
    with pytest.raises(TypeError, match="HypervolumeLoss"):
        net.fit(X, y)
