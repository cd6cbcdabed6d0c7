import copy
import pickle
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from skorch.callbacks import Callback, EpochScoring
from torch import nn

from skhv import HypervolumeNetClassifier, PlateauXiScheduler

MINIBATCHES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "minibatches differ"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [HypervolumeNetClassifier(max_epochs=20)],
    expected_failed_checks=lambda _: MINIBATCHES,
)
def test_common_checks(estimator, check):
    check(estimator)


class Interrupt(Callback):
    def __init__(self, epoch=2):
        self.epoch = epoch

    def on_epoch_end(self, net, **kwargs):
        if len(net.history) >= self.epoch:
            signal.raise_signal(signal.SIGINT)


def test_fit_changes_no_argument_and_starts_afresh(net, data, module):
    callbacks = [("f1", EpochScoring("f1_macro")), PlateauXiScheduler()]
    net.set_params(module=module, callbacks=callbacks, callbacks__f1__name="other")
    weights, params = copy.deepcopy(module.state_dict()), net.get_params()
    states = [dict(vars(callbacks[0][1])), dict(vars(callbacks[1]))]
    first = net.fit(*data).predict_proba(data[0])
    assert_array_equal(net.fit(*data).predict_proba(data[0]), first)
    torch.testing.assert_close(module.state_dict(), weights)
    assert [vars(callbacks[0][1]), vars(callbacks[1])] == states
    assert net.get_params() == params
    assert not any(name.startswith("_") or name.endswith("_") for name in params)


@pytest.mark.parametrize("built_in", [True, False])
def test_a_seed_repeats_and_leaves_global_state_alone(net, data, module, built_in):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), legacy, torch.get_rng_state().tolist()))

    net.set_params(module=None if built_in else module)
    before = state()
    first = net.fit(*data).predict_proba(data[0])
    assert state() == before
    torch.rand(1)
    assert_array_equal(clone(net).fit(*data).predict_proba(data[0]), first)
    assert (
        net.set_params(random_state=1).fit(*data).predict_proba(data[0]) != first
    ).any()


def test_a_pickle_predicts_and_trains_on(net, data):
    net.set_params(xi=-2, callbacks=[PlateauXiScheduler(patience=1)]).fit(*data)
    loaded = pickle.loads(pickle.dumps(net))
    assert loaded.history[:, "xi"] == net.history[:, "xi"]
    assert_array_equal(
        loaded.partial_fit(*data).predict_proba(data[0]),
        net.partial_fit(*data).predict_proba(data[0]),
    )


def test_a_module_from_main_works_in_workers():
    script = """
import torch
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_validate
from skhv import HypervolumeNetClassifier, PlateauXiScheduler
class Mine(torch.nn.Linear): pass
X, y = load_iris(return_X_y=True)
net = HypervolumeNetClassifier(Mine(4, 3), max_epochs=2, random_state=0)
net.set_params(callbacks=[PlateauXiScheduler()])
def fitted(n):
    return cross_validate(net, X, y, cv=2, n_jobs=n, return_estimator=True)["estimator"]
one, two = fitted(1)[0], fitted(2)[0]
assert abs(one.predict_proba(X) - two.predict_proba(X)).max() < 1e-6
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_meta_estimators(net, data):
    for scoring, floor in ("roc_auc_ovr", 0.95), ("neg_log_loss", -0.4):
        assert cross_val_score(net, *data, scoring=scoring, cv=2).min() > floor
    for model in (
        CalibratedClassifierCV(net, cv=2),
        StackingClassifier([("net", net)], cv=2),
    ):
        assert model.fit(*data).score(*data) > 0.85
    assert_allclose(net.fit(*data).predict_proba(data[0]).sum(axis=1), 1, atol=1e-6)


def test_metadata_is_routed(net, data):
    X, y = data
    groups, weights = np.arange(len(y)) % 12, 1.0 + y
    expected = clone(net).set_params(xi=-1).fit(X, y, weights, groups).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        net.set_fit_request(sample_weight=True, groups=True).set_score_request(
            sample_weight=False
        )
        search = GridSearchCV(net, {"xi": [-1]}, cv=GroupKFold(2)).fit(
            X, y, sample_weight=weights, groups=groups
        )
    assert_array_equal(search.predict_proba(X), expected)


def test_set_params_on_a_fitted_net(net, data, tmp_path):
    with pytest.raises(NotFittedError):
        net.load_params(f_params=tmp_path / "weights")
    expected = net.fit(*data).predict_proba(data[0])
    net.save_params(f_params=tmp_path / "weights")
    optimizer = net.optimizer_
    net.set_params(xi=-3, lr=0.02, optimizer__weight_decay=0.5).partial_fit(*data)
    assert net.optimizer_ is optimizer
    assert net.history[-1, ("xi", "lr")] == (-3, 0.02)
    assert optimizer.param_groups[0]["weight_decay"] == 0.5
    net.load_params(f_params=tmp_path / "weights")
    assert_array_equal(net.predict_proba(data[0]), expected)
    with pytest.raises(NotFittedError):
        net.set_params(module__hidden_layer_sizes=(8, 8)).predict(data[0])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"criterion__xi": -1}, "xi and loss"),
        ({"max_epoch": 1}, "max_epochs"),
        ({"xi": "automatic"}, "xi must be"),
        ({"xi_schedule": "step"}, "steps_then_mean"),
        ({"n_members": 0}, "n_members"),
        ({"n_members": 2, "module": nn.Linear(4, 3)}, "n_members"),
        ({"module__n_members": 2}, "classifier's n_members"),
        ({"categorical_features": ["zzz"]}, "not among the columns"),
        ({"callbacks__xi_scheduler": None}, "cannot be removed"),
        ({"batch_size": 0}, "batch_size"),
        ({"train_split": 5}, "train_split"),
        ({"callbacks__nothing__x": 1}, "names no callback"),
    ],
)
def test_bad_parameters(data, params, message):
    with pytest.raises(ValueError, match=message):
        HypervolumeNetClassifier(**params).fit(*data)
    with pytest.raises(ValueError, match=message):
        HypervolumeNetClassifier().set_params(**params).fit(*data)


def test_ctrl_c_stops_a_grid_search(net, data):
    net.set_params(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(net, {"xi": [-1, 0]}).fit(*data)
    with pytest.raises(KeyboardInterrupt):
        net.fit(*data)
    with pytest.raises(NotFittedError):
        net.predict(data[0])


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_fit_leaves_the_earlier_model_whole(net, data, warm_start):
    X, y = data
    expected, epochs = net.fit(X, y).predict_proba(X), net.n_iter_
    with pytest.raises(KeyboardInterrupt):
        net.set_params(warm_start=warm_start, callbacks=[Interrupt()]).fit(-X, y)
    with pytest.raises(ValueError, match="inconsistent"):
        net.fit(X if warm_start else X[:, :2], y[:5])
    assert_array_equal(net.predict_proba(X), expected)
    assert len(net.history) == epochs


def test_threads_predict_alike(net, data, module):
    net.set_params(module=module).fit(*data)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net.predict_proba, [data[0]] * 40))
    assert_array_equal(results, [net.predict_proba(data[0])] * 40)


def test_it_shows_in_a_notebook(net, data):
    assert "HypervolumeNetClassifier" in net._repr_html_()
    assert "max_epochs=8" in repr(net.set_params(module=nn.Linear(4, 3)).fit(*data))
    assert "HypervolumeNetClassifier" in net._repr_html_()
