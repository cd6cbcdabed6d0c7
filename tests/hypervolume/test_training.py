import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    InputShapeSetter,
    ProgressBar,
)
from skorch.dataset import ValidSplit
from skorch.helper import predefined_split
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

from skhv import HypervolumeCurveDisplay, HypervolumeNetClassifier


def spy_on_split(net, *args, **kwargs):
    """Fit, and return the numbers of the training and the validation rows."""
    seen = []

    class Spy(Callback):
        def on_epoch_begin(self, net, dataset_train, dataset_valid):
            seen[:] = dataset_train.index, dataset_valid.index

    net.set_params(callbacks=[Spy()]).fit(*args, **kwargs)
    return seen


@pytest.mark.parametrize("clip_norm", [None, 0.5])
def test_training_equals_a_plain_loop_on_equation_6(net, data, clip_norm):
    X, y = map(torch.tensor, data)
    module = nn.Linear(4, 3).double()
    net.set_params(
        module=module, xi=-1, optimizer=torch.optim.SGD, lr=0.01, clip_norm=clip_norm
    )
    net.set_params(batch_size=100, train_split=None, iterator_train__shuffle=False).fit(
        X, y
    )
    optimizer = torch.optim.SGD(module.parameters(), lr=0.01)
    for rows in torch.arange(len(y)).split(100) * 8:
        losses = cross_entropy(module(X[rows].double()), y[rows], reduction="none")
        gaps = 1.1 * losses.max().item() - losses
        optimizer.zero_grad()
        (-gaps.log().sum() / (1 / gaps).sum().item()).backward()
        nn.utils.clip_grad_norm_(module.parameters(), clip_norm or np.inf)
        optimizer.step()
    torch.testing.assert_close(
        net.module_.state_dict(), module.state_dict(), atol=1e-6, rtol=0
    )


def test_the_best_epoch_is_kept_and_validation_is_weighted(data):
    X, y = data
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    net = HypervolumeNetClassifier(
        xi=-2,
        n_members=1,
        random_state=0,
        class_weight={0: 3},
        iterator_valid__batch_size=7,
    )
    _, valid = spy_on_split(net, X, y, sample_weight=weights)
    best = int(np.argmin(net.history[:, "valid_loss"]))
    assert best < net.n_iter_ - 1
    assert net.best_xi_ == net.history[best, "xi"]
    weight = (weights * np.where(y == 0, 3, 1))[valid]
    loss = log_loss(y[valid], net.predict_proba(X[valid]), sample_weight=weight)
    accuracy = accuracy_score(y[valid], net.predict(X[valid]), sample_weight=weight)
    assert net.history[best, ("valid_loss", "valid_acc")] == pytest.approx(
        (loss, accuracy), rel=1e-4
    )


@pytest.mark.parametrize("split", [0.2, ValidSplit(GroupKFold(3))])
def test_groups_stay_on_one_side(net, data, split):
    groups = np.array([f"g{i % 17}" for i in range(240)])
    train, valid = spy_on_split(
        net.set_params(train_split=split, n_members=1), *data, groups=groups
    )
    assert not set(groups[train]) & set(groups[valid])
    assert sorted([*train, *valid]) == list(range(240))
    with pytest.raises(ValueError, match="one side"):
        net.set_params(train_split=lambda rows, y, groups: ValidSplit(3)(rows)).fit(
            *data, groups=groups
        )


def test_own_validation_rows(net, data):
    X, y = data[0], 10 * data[1]
    net.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    expected = log_loss(y[200:], net.predict_proba(X[200:]))
    assert min(net.history[:, "valid_loss"]) == pytest.approx(expected, rel=1e-4)
    assert sum(net.history[0, "batches", :, "train_batch_size"]) == 200
    split = predefined_split(
        TensorDataset(torch.tensor(X[200:]), torch.tensor(y[200:]))
    )
    net.set_params(train_split=split).fit(X[:200], y[:200])
    assert min(net.history[:, "valid_loss"]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("use_caching", [True, False])
def test_scorers_see_the_original_labels(net, data, use_caching):
    scorer = EpochScoring("accuracy", name="mine", use_caching=use_caching)
    net.set_params(callbacks=[scorer]).fit(data[0], np.array(["x", "y", "z"])[data[1]])
    assert net.history[:, "mine"] == pytest.approx(net.history[:, "valid_acc"])


def test_skorchs_callbacks_work(data, tmp_path):
    class Sized(nn.Linear):
        def __init__(self, input_dim=1):
            super().__init__(input_dim, 3)

    callbacks = [
        InputShapeSetter(),
        ProgressBar(),
        GradientNormClipping(1),
        Checkpoint(dirname=tmp_path),
        EarlyStopping(patience=3),
    ]
    net = HypervolumeNetClassifier(Sized, callbacks=callbacks, lr=0, patience=50).fit(
        *data
    )
    assert net.n_iter_ == 4
    assert (tmp_path / "params.pt").exists()


def test_one_logit_and_a_loss_of_ones_own(net, data):
    X, y = data[0], data[1] == 0
    expected = net.set_params(module=nn.Linear(4, 1), lr=0.1).fit(X, y).predict_proba(X)
    assert_allclose(
        expected[:, 1],
        net.module_(torch.tensor(X)).sigmoid().detach().ravel(),
        atol=1e-6,
    )
    net.set_params(loss=nn.BCEWithLogitsLoss(reduction="none")).fit(X, y)
    assert_allclose(net.predict_proba(X), expected, atol=1e-5)
    assert_allclose(np.exp(net.predict_log_proba(X)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "n_classes", "message"),
    [
        ([nn.Linear(4, 5)], 3, "5 outputs.*3 classes"),
        ([nn.Linear(4, 1)], 3, "1 outputs.*3 classes"),
        ([nn.Linear(4, 3), nn.Softmax(1)], 3, "must return logits"),
        ([nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten(0)], 2, "must return logits"),
    ],
)
def test_outputs_that_are_not_logits(net, data, layers, n_classes, message):
    with pytest.raises(ValueError, match=message):
        net.set_params(module=nn.Sequential(*layers)).fit(data[0], data[1] % n_classes)


def test_a_loss_of_nan_is_an_error(net, data):
    with pytest.raises(ValueError, match="train_loss became nan"):
        net.set_params(loss=lambda logits, target: logits[:, 0] * np.nan).fit(*data)


def test_mixed_precision_keeps_learning(net, data, module):
    with torch.autocast("cpu", torch.bfloat16):
        net.set_params(module=module, lr=0.02, xi=np.inf).fit(*data)
    assert net.history[-1, "valid_loss"] < 0.7 * net.history[0, "valid_loss"]


def test_partial_fit_is_one_epoch_and_keeps_every_class(net, data):
    X, y = data
    net.partial_fit(X[y < 2], y[y < 2], classes=[2, 1, 0])
    for _ in range(9):
        net.partial_fit(X, y)
    assert net.n_iter_ == 10
    assert sum(net.history[-1, "batches", :, "train_batch_size"]) == len(y)
    assert net.score(X, y) > 0.85
    expected = net.predict_proba(X)
    with pytest.raises(ValueError, match=r"\[3\] are not among"):
        net.partial_fit(X, y + 1)
    assert_array_equal(net.predict_proba(X), expected)


def test_partial_fit_never_walks_the_history(net, data, monkeypatch):
    for _ in range(3):
        net.partial_fit(*data)
    lengths = []
    monkeypatch.setattr(
        "skorch.history.History.to_list",
        lambda self: lengths.append(len(self)) or list(self),
    )
    net.partial_fit(*data)
    assert set(lengths) == {1}


def test_a_warm_start_goes_on_with_the_same_validation_rows(net, data):
    first = copy.deepcopy(
        spy_on_split(net.set_params(warm_start=True, max_epochs=2), *data)
    )
    assert_array_equal(spy_on_split(net, *data)[1], first[1])
    assert net.history[:, "epoch"] == [1, 2, 3, 4]
    assert net.history[2, "train_loss"] < 0.8 * net.history[0, "train_loss"]


@pytest.mark.parametrize(
    ("verbose", "out", "err"), [(0, False, False), (1, False, True), (2, True, False)]
)
def test_verbosity(net, data, capsys, verbose, out, err):
    net.set_params(verbose=verbose).fit(*data)
    printed = capsys.readouterr()
    assert ("valid_loss" in printed.out, "valid_loss" in printed.err) == (out, err)


def test_the_curves_mark_each_change_of_xi(data):
    model = make_pipeline(
        HypervolumeNetClassifier(xi=-1, lr=0, patience=2, module=nn.Linear(4, 3))
    ).fit(*data)
    display = HypervolumeCurveDisplay.from_estimator(model)
    assert [line.get_xdata()[0] for line in display.xi_lines_] == [4, 6]
    assert_array_equal(display.lines_[1].get_ydata(), model[0].history[:, "valid_loss"])
    shaded = HypervolumeCurveDisplay(
        xi=[0, 0], curves={"loss": [1, 0]}, loss_names=["cross_entropy", "bounded"]
    )
    assert (len(display.ax_.collections), len(shaded.plot().ax_.collections)) == (0, 1)
    with pytest.raises(TypeError, match="no history"):
        HypervolumeCurveDisplay.from_estimator(GaussianNB().fit(*data))


def test_a_warm_start_learns_new_data_at_the_first_rate(data):
    X, y = data
    net = HypervolumeNetClassifier(warm_start=True, random_state=0).fit(X, y)
    epochs = net.n_iter_
    assert net.history[-1, "lr"] < net.history[0, "lr"]
    assert net.fit(X, (y + 1) % 3).score(X, (y + 1) % 3) > 0.9
    assert net.history[epochs, "lr"] == net.history[0, "lr"]


def test_lazy_module_trains(net, data):
    module = nn.Sequential(nn.LazyLinear(16), nn.LazyBatchNorm1d(), nn.Linear(16, 3))
    assert net.set_params(module=module, lr=0.05).fit(*data).score(*data) > 0.85


@pytest.mark.parametrize("loader", ["iterator_train", "iterator_valid"])
def test_loader_without_batches_raises(net, data, loader):
    net.set_params(batch_size=1024, **{f"{loader}__drop_last": True})
    with pytest.raises(ValueError, match=r"no batch for .* rows.*drop_last"):
        net.fit(*data)


@pytest.mark.parametrize("first_value", [0.0, np.nan])
@pytest.mark.parametrize("first_method", ["partial_fit", "fit"])
def test_stream_learns_a_column_that_starts_constant(net, first_value, first_method):
    X = np.random.default_rng(0).normal([5000, 0], [1000, 1], size=(7000, 2))
    y = X[:, 0] > 5000
    X[:500, 0] = first_value
    getattr(net, first_method)(X[:500], y[:500])
    for start in range(500, 6000, 500):
        net.partial_fit(X[start : start + 500], y[start : start + 500])
    assert net.score(X[6000:], y[6000:]) > 0.9


def test_scaling_a_constant_column_keeps_the_predictions(net, data):
    X, y = data
    net.fit(X * [0, 1, 1, 1], y)
    expected = net.predict_proba(X)
    net.module_.fit_constant_columns(lambda: net.encode(X)["X"].numpy())
    assert not len(net.module_.members.numbers.constant_indices)
    assert_allclose(net.predict_proba(X), expected, atol=1e-6)
