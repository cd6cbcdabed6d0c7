"""skorch's hooks, loaders and callbacks do here what they do there."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    LoadInitState,
    LRScheduler,
    TrainEndCheckpoint,
)
from skorch.exceptions import DeviceWarning, SkorchTrainingImpossibleError
from torch import nn
from torch.utils.data import DataLoader, WeightedRandomSampler, default_collate

from skhv import HypervolumeNetClassifier

HOOKS = """check_data get_dataset get_split_datasets get_iterator fit_loop notify
run_single_epoch train_step train_step_single get_train_step_accumulator infer
validation_step evaluation_step get_loss on_train_begin on_epoch_begin on_batch_begin
on_grad_computed on_batch_end on_epoch_end on_train_end initialize_module""".split()  # noqa: SIM905


def test_every_hook_is_called_and_changes_nothing(net, data):
    called = set()

    def watched(name):
        def hook(self, *args, **kwargs):
            called.add(name)
            return getattr(HypervolumeNetClassifier, name)(self, *args, **kwargs)

        return hook

    hooks = {name: watched(name) for name in HOOKS}
    mine = type("Mine", (HypervolumeNetClassifier,), hooks)(**net.get_params())
    probabilities = mine.fit(*data).predict_proba(data[0])
    assert called == set(HOOKS)
    assert_array_equal(probabilities, net.fit(*data).predict_proba(data[0]))
    assert len(mine.history[0, "batches"]) == len(net.history[0, "batches"])


def test_an_overridden_loss_keeps_the_weights(net, data):
    class Mine(HypervolumeNetClassifier):
        def get_loss(self, y_pred, y_true, X=None, training=False):
            return super().get_loss(y_pred, y_true, X, training) + 0

    X, y = data
    expected = net.fit(X, y, sample_weight=1 + y).predict_proba(X)
    mine = Mine(**net.get_params()).fit(X, y, sample_weight=1 + y)
    assert_array_equal(mine.predict_proba(X), expected)


def test_the_loop_runs_on_its_own_and_a_trimmed_net_predicts(net, data):
    callbacks = [Callback()]
    net.set_params(callbacks=callbacks, max_epochs=2).fit(*data)
    expected = net.fit_loop(*data, epochs=1).predict_proba(data[0])
    assert net.n_iter_ == 3
    net.trim_for_prediction()
    assert_array_equal(pickle.loads(pickle.dumps(net)).predict_proba(data[0]), expected)
    assert len(callbacks) == 1
    with pytest.raises(SkorchTrainingImpossibleError, match="trimmed"):
        net.partial_fit(*data)


def test_the_modules_mode_and_new_settings_reach_training(net, data, module):
    net.set_params(module=module, xi=-3, train_split=None, max_epochs=1)
    twin = clone(net).fit(*data).partial_fit(*data)
    net.fit(*data).module_.train()
    assert (
        net.partial_fit(*data).history[-1, "train_loss"]
        == twin.history[-1, "train_loss"]
    )
    net.set_params(label_smoothing=0.4).partial_fit(*data)
    assert net.history[-1, ("xi", "label_smoothing")] == (-3, 0.4)
    assert (
        net.history[-1, "train_loss"]
        != twin.partial_fit(*data).history[-1, "train_loss"]
    )


def by_last_value(pairs):
    rows = [x["X"] if isinstance(x, dict) else x for x, _ in pairs]
    order = sorted(range(len(pairs)), key=lambda index: rows[index][-1])
    return default_collate([pairs[index] for index in order])


@pytest.mark.parametrize("built_in", [True, False])
def test_a_collate_fn_that_sorts_keeps_rows_and_weights_together(net, data, built_in):
    X, y = data
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    net.set_params(module=None if built_in else nn.Linear(4, 3), max_epochs=2)
    net.set_params(iterator_train__collate_fn=by_last_value, batch_size=-1)
    twin = clone(net).set_params(iterator_train__collate_fn=default_collate)
    expected = twin.fit(X, y, weights).predict_proba(X)
    assert_allclose(net.fit(X, y, weights).predict_proba(X), expected, atol=1e-4)


def test_a_collate_fn_that_mixes_rows_is_refused_beside_weights(net, data):
    def mix(pairs):
        X, y = default_collate(pairs)
        return X, (y + y.flip(0)) / 2

    with pytest.raises(ValueError, match="n_members=1"):
        net.set_params(iterator_train__collate_fn=mix).fit(*data)


def test_predictions_stay_in_order(net, data):
    expected = net.fit(*data).predict_proba(data[0])
    net.set_params(iterator_valid__shuffle=True, iterator_valid__drop_last=True)
    assert_allclose(net.predict_proba(data[0]), expected, atol=1e-6)


def test_a_loader_of_ones_own_shuffles(net, data):
    class Mine(DataLoader):
        def __init__(self, dataset, batch_size):
            super().__init__(dataset, batch_size)

    net.set_params(iterator_train=Mine, max_epochs=1).fit(*data)
    batches = net.get_iterator(net.get_split_datasets(*data)[0], training=True)
    labels = torch.cat([y for _, y in batches]).tolist()
    assert labels != data[1].tolist()
    assert sorted(labels) == sorted(data[1])


@pytest.mark.parametrize(
    "params",
    [
        {"device": None},
        {"callbacks": "disable"},
        {"iterator_train__sampler": WeightedRandomSampler(np.ones(240), 240)},
        {"iterator_valid__num_workers": 0, "iterator_valid__batch_size": 50},
    ],
)
def test_skorchs_settings_train(net, data, params):
    assert net.set_params(**params).fit(*data).score(*data) > 0.85


def test_sparse_gradients_are_clipped(net):
    tokens, y = np.arange(120)[:, None] % 6, np.arange(120) % 2
    module = nn.EmbeddingBag(6, 2, sparse=True)
    net.set_params(module=module, optimizer=torch.optim.SGD, lr=1, clip_norm=1e-3)
    net.set_params(max_epochs=1, batch_size=-1).fit(tokens, y)
    assert (net.module_.weight - module.weight).norm().item() == pytest.approx(
        1e-3, rel=0.01
    )


def test_a_sliced_parameter_takes_the_plain_step(net, data):
    def cut_down():
        module = nn.Linear(6, 3)
        module.weight = nn.Parameter(module.weight[:, :4])
        return module

    expected = clone(net).set_params(module=cut_down, optimizer__fused=False).fit(*data)
    net.set_params(module=cut_down).fit(*data)
    torch.testing.assert_close(net.module_.weight, expected.module_.weight)


def test_a_compiled_sigmoid_is_refused(net, data):
    module = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    net.set_params(module=module, compile=True, compile__backend="aot_eager")
    with pytest.raises(ValueError, match="must return logits"):
        net.fit(data[0], data[1] % 2)


def test_a_users_lr_scheduler_alone_sets_the_rate(net, data):
    scheduler = LRScheduler("CosineAnnealingLR", T_max=30)
    net.set_params(
        lr=0.05, patience=1, tol=1, early_stopping=False, callbacks=[scheduler]
    )
    assert_allclose(net.fit(*data).history[:, "lr"], scheduler.simulate(8, 0.05))


@pytest.mark.parametrize("kind", [Checkpoint, TrainEndCheckpoint])
def test_a_checkpoint_resumes_with_its_xi(net, data, tmp_path, kind):
    saver = kind(dirname=tmp_path, **({"monitor": None} if kind is Checkpoint else {}))
    net.set_params(xi=-3, patience=1, tol=1, max_epochs=4)
    net.set_params(callbacks=[saver, LoadInitState(saver)]).fit(*data)
    assert net.history[:, "xi"] == [-3, -3, -2, -1]
    assert (
        clone(net).set_params(callbacks=net.callbacks).fit(*data).history[4, "xi"] == -1
    )


def test_a_callback_that_loads_its_best_epoch_has_the_last_word(net, data, tmp_path):
    rising = EpochScoring(lambda net, X, y: -abs(len(net.history) - 2), False, name="s")
    falling = EpochScoring(lambda net, X, y: -len(net.history), name="s")
    net.set_params(xi=-3, patience=1, tol=1, max_epochs=4)
    saver = Checkpoint("s_best", dirname=tmp_path, load_best=True)
    net.set_params(callbacks=[rising, saver]).fit(*data)
    assert (net.best_xi_, net.n_iter_) == (-3, 2)
    stopper = EarlyStopping("s", load_best=True, threshold=0)
    # Trained on other labels than it is validated on, its first epoch is its best.
    net.set_params(module=nn.Linear(4, 3), lr=0.1, callbacks=[falling, stopper])
    X, y = data
    net.fit(X, y, X_val=X, y_val=(y + 1) % 3)
    assert net.best_xi_ == net.history[-1, "xi"]
    assert np.argmin(net.history[:, "valid_loss"]) < 3
    loss = -net.predict_log_proba(X)[np.arange(len(y)), (y + 1) % 3].mean()
    assert loss == pytest.approx(net.history[-1, "valid_loss"], rel=1e-4)


@pytest.mark.parametrize("kind", [EpochScoring, BatchScoring])
@pytest.mark.parametrize("use_caching", [True, False])
def test_scorers_see_an_ensemble_on_encoded_rows(net, data, kind, use_caching):
    X, y = np.c_[data[0], np.arange(240) % 5], data[1]
    callbacks = [
        kind("accuracy", on_train=on_train, name=name, use_caching=use_caching)
        for name, on_train in (("on train", True), ("on valid", False))
    ]
    net.set_params(categorical_features=[4], callbacks=callbacks).fit(X, y)
    assert net.history[:, "on valid"] == pytest.approx(net.history[:, "valid_acc"])
    assert net.history[-1, "on train"] > 0.85


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this machine has one")
def test_a_net_from_an_apple_gpu_loads_on_the_cpu(net, data):
    expected = net.fit(*data).predict_proba(data[0])
    loaded = HypervolumeNetClassifier()
    with pytest.warns(DeviceWarning, match="mps"):
        loaded.__setstate__(net.__getstate__() | {"device": "mps"})
    assert_array_equal(loaded.predict_proba(data[0]), expected)
