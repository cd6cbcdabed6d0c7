"""Objects that skhv 0.2.0 stored load with the same outputs, and remain usable."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored_models as models
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

from skhv import Domain, RuleListClassifier

FIXTURE_DIRECTORY = Path(__file__).parent / "0.2.0"
NETS = [
    *("frame", "module", "text", "stream", "sparse"),
    *("calibrated_built_in", "calibrated_module"),
]
EXPLAINERS = [
    *("score", "error", "text", "one_hot"),
    *("constrained", "labels", "baseline", "booster"),
]
needs_pandas_3 = pytest.mark.skipif(
    int(pd.__version__.split(".")[0]) < 3, reason="it holds a frame of pandas 3"
)
# 0.2.0 read some values of the text fixtures as missing, which is now reported.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The column '(amount|weight|local_date)'"
)


@pytest.fixture(params=["as_released", "stored_again"])
def load_fixture(request):
    """Return a function that loads an object and the outputs that 0.2.0 gave."""

    def load(name):
        compressed = (FIXTURE_DIRECTORY / f"{name}.pkl.gz").read_bytes()
        instance = pickle.loads(gzip.decompress(compressed))
        if request.param == "stored_again":
            instance = pickle.loads(pickle.dumps(instance))
        return instance, json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())

    return load


@pytest.mark.parametrize("name", NETS)
def test_net_keeps_probabilities_and_resumes_training(load_fixture, name):
    net, expected = load_fixture(f"net_{name}")
    make_rows = getattr(models, expected["rows"])
    X = make_rows(20, 1)[0]
    assert_allclose(net.predict_proba(X), expected["proba"], atol=1e-5)
    assert_allclose(net.predict_proba(X[:3]), expected["proba"][:3], atol=1e-5)
    epoch_count = net.n_iter_
    assert net.partial_fit(*make_rows(200, 0)).n_iter_ == epoch_count + 1


@needs_pandas_3
@pytest.mark.parametrize("name", EXPLAINERS)
def test_explainer_keeps_domains_and_outputs(load_fixture, name):
    explainer, expected = load_fixture(f"explainer_{name}")
    X, y = getattr(models, expected.get("rows", "frame"))(60, 1)
    assert explainer.domains_ == list(map(Domain.from_dict, expected["domains"]))
    assert explainer.transform(X).tolist() == expected["transform"]
    if "score" in expected:
        assert explainer.score(X, y) == pytest.approx(expected["score"])


@needs_pandas_3
@pytest.mark.parametrize(
    ("name", "make_rows"),
    [("score", models.frame), ("one_hot", models.frame), ("text", models.make_export)],
)
def test_explainer_explains_rows(load_fixture, name, make_rows):
    explainer, _ = load_fixture(f"explainer_{name}")
    row = make_rows(60, 1)[0][:1]
    reason = explainer.explain_row(row)
    assert reason.contains(row).all()
    assert reason.target_class == explainer.estimator_.predict(row)[0]


@pytest.mark.parametrize(
    ("name", "make_rows"),
    [("rule_list", models.frame), ("rule_list_text", models.make_export)],
)
def test_rule_list_loads_from_pickle_and_dict(load_fixture, name, make_rows):
    unpickled, expected = load_fixture(name)
    for rules in unpickled, RuleListClassifier.from_dict(expected["dict"]):
        assert rules.predict(make_rows(60, 1)[0]).tolist() == expected["predict"]
        assert rules.fidelity_ == expected["dict"]["fidelity"]


def test_domains_load_from_pickle_and_dict(load_fixture):
    X = models.every_kind()
    X["hour(day)"] = np.arange(12)
    for unpickled, expected in zip(*load_fixture("domains"), strict=True):
        for domain in unpickled, Domain.from_dict(expected["dict"]):
            assert domain == unpickled
            assert str(domain) == expected["text"]
            assert domain.contains(X).tolist() == expected["contains"]


def test_parts_of_net_and_display_load_separately(load_fixture):
    parts, expected = load_fixture("parts")
    X, y = models.numbers(200, 0)
    logits = parts["network"](torch.tensor(X[:20]).float())
    assert_allclose(logits.detach(), expected["logits"], atol=1e-5)
    loss = parts["loss"](logits, torch.tensor(y[:20] == "yes").long())
    assert loss.item() == pytest.approx(expected["loss"], abs=1e-5)
    assert parts["scheduler"].schedule_.patience == 5
    assert parts["display"].plot().artists_


def test_unfitted_estimators_have_all_current_parameters(load_fixture):
    X, y = models.numbers(200, 0)
    for estimator in load_fixture("parts")[0]["unfitted"]:
        assert estimator.get_params().keys() == type(estimator)().get_params().keys()
        assert clone(estimator).fit(X, y).n_features_in_ == 3
