"""Write the missing files of this directory. It needs skhv 0.2.0 itself:

PYTHONPATH=<a checkout of 0.2.0>:tests/stored python tests/stored/0.2.0/make.py
"""

import gzip
import json
import pickle
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import stored_models as models
import torch
from stored_modules import Perceptron

import skhv
from skhv import Domain, DomainDisplay, DomainExplainer, RuleListClassifier
from skhv import HypervolumeNetClassifier as Net


def make_nets():
    for name, rows, params in [
        ("frame", "mixed", {"module__hidden_layer_sizes": (8,), "n_members": 2}),
        ("module", "noisy", {"module": Perceptron, "loss": "bounded"}),
    ]:
        make = getattr(models, rows)
        net = Net(max_epochs=4, random_state=0, **params).fit(*make(200, 0))
        proba = net.predict_proba(make(20, 1)[0])
        yield f"net_{name}", net, {"rows": rows, "proba": proba.tolist()}


def make_rules():
    (X, y), X_new = models.frame(300, 0), models.frame(60, 1)[0]
    model, weights = models.Fares(), 1 + np.arange(300) % 3
    for output in "score", "error":
        explainer = DomainExplainer(model, output=output, random_state=0)
        explainer.fit(
            X, np.where((X.fare > 70) & (output == "error"), "no", y), weights
        )
        outputs = {
            "domains": [domain.to_dict() for domain in explainer.domains_],
            "transform": explainer.transform(X_new).tolist(),
        }
        assert explainer.domains_
        yield f"explainer_{output}", explainer, outputs
    listed = RuleListClassifier(model, random_state=0).fit(X)
    outputs = {"dict": listed.to_dict(), "predict": listed.predict(X_new).tolist()}
    yield "rule_list", listed, outputs


def make_encoded_nets():
    """Yield a net for each way in which 0.2.0 encodes a table."""
    params = {"module__hidden_layer_sizes": (4,), "module__n_bins": 4, "n_members": 2}
    for name, rows, method in [
        ("text", "make_export", "fit"),
        ("stream", "frame", "partial_fit"),
        ("sparse", "make_wide", "fit"),
    ]:
        make_rows = getattr(models, rows)
        net = Net(max_epochs=4, random_state=0, **params)
        getattr(net, method)(*make_rows(200, 0))
        proba = net.predict_proba(make_rows(20, 1)[0])
        yield f"net_{name}", net, {"rows": rows, "proba": proba.tolist()}


def make_calibrated_nets():
    """Yield nets whose calibration is the one that ``partial_fit`` updates."""
    for name, params in [
        ("built_in", {"module__hidden_layer_sizes": (8,), "n_members": 2}),
        ("module", {"module": Perceptron}),
    ]:
        net = Net(max_epochs=4, loss="bounded", random_state=0, **params)
        net.fit(*models.noisy(200, 0)).set_params(loss=None)
        net.partial_fit(*models.noisy(200, 2))
        assert net._trainer.calibration is not None
        proba = net.predict_proba(models.noisy(20, 1)[0])
        yield f"net_calibrated_{name}", net, {"rows": "noisy", "proba": proba.tolist()}


def make_explainers():
    export, frame, numbers = models.make_export, models.frame, models.numbers
    X, y = numbers(300, 0)
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y == "yes"), 3)
    ports = [["port_C", "port_Q", "port_S"]]
    for name, make_rows, model, params in [
        ("text", export, models.TextReader(), {}),
        ("one_hot", frame, models.Fares(), {"one_hot_groups": ports}),
        ("constrained", frame, models.Fares(), {"constraints": {"city": "Oslo"}}),
        ("labels", frame, None, {}),
        ("baseline", numbers, models.Slope(), {"baseline": booster}),
        ("booster", numbers, booster, {}),
    ]:
        X, y = make_rows(300, 0)
        explainer = DomainExplainer(model, random_state=0, **params)
        explainer.fit(X, None if make_rows is numbers else y)
        X_new, y_new = make_rows(60, 1)
        outputs = {
            "rows": make_rows.__name__,
            "domains": [domain.to_dict() for domain in explainer.domains_],
            "transform": explainer.transform(X_new).tolist(),
            "score": explainer.score(X_new, y_new),
        }
        assert explainer.domains_
        yield f"explainer_{name}", explainer, outputs


def make_text_rule_list():
    X, X_new = models.make_export(300, 0)[0], models.make_export(60, 1)[0]
    rules = RuleListClassifier(models.TextReader(), random_state=0).fit(X)
    outputs = {"dict": rules.to_dict(), "predict": rules.predict(X_new).tolist()}
    yield "rule_list_text", rules, outputs


def make_domains():
    """Yield a domain for each kind of condition, and one on a column like a call."""
    X = models.every_kind()
    X["hour(day)"] = np.arange(12)
    domains = [
        Domain(conditions)
        for conditions in [
            {"age": skhv.Interval(20, 40, missing=True, high_closed=False)},
            {"seen": skhv.Interval(X["seen"][4])},
            {"city": skhv.Levels(["Oslo"], exclude=True)},
            {"band": skhv.Levels(["(3, 7]"], order=["(-1, 3]", "(3, 7]", "(7, 11]"])},
            {"port": skhv.OneHot(["port_C"], columns=["port_C", "port_S"])},
            {"hour(day)": skhv.Interval(5)},
        ]
    ]
    outputs = [
        {"dict": d.to_dict(), "text": str(d), "contains": d.contains(X).tolist()}
        for d in domains
    ]
    yield "domains", domains, outputs


def make_parts():
    """Yield unfitted estimators, a display, and the parts of a fitted net."""
    X, y = models.numbers(200, 0)
    net = Net(max_epochs=2, module__hidden_layer_sizes=(4,), random_state=0).fit(X, y)
    explainer = DomainExplainer(models.Corner(), random_state=0).fit(X, y)
    drawn = DomainDisplay.from_explainer(explainer)
    arguments = ["domains", "tradeoff", "columns", "outputs"]
    parts = {
        "unfitted": [Net(max_epochs=2), DomainExplainer(), RuleListClassifier()],
        "display": DomainDisplay(**{name: getattr(drawn, name) for name in arguments}),
        "network": net.module_,
        "loss": net.criterion_,
        "scheduler": dict(net.callbacks_)["xi_scheduler"],
    }
    logits = net.module_(torch.tensor(X[:20]).float())
    loss = net.criterion_(logits, torch.tensor(y[:20] == "yes").long())
    yield "parts", parts, {"logits": logits.tolist(), "loss": loss.item()}


if __name__ == "__main__":
    assert skhv.__version__ == "0.2.0", "This needs skhv 0.2.0."
    warnings.filterwarnings("ignore", "The column")
    directory = Path(__file__).parent
    for make_objects in [
        make_nets,
        make_rules,
        make_encoded_nets,
        make_calibrated_nets,
        make_explainers,
        make_text_rule_list,
        make_domains,
        make_parts,
    ]:
        for name, instance, outputs in make_objects():
            if not (path := directory / f"{name}.pkl.gz").exists():
                path.write_bytes(gzip.compress(pickle.dumps(instance, 5), mtime=0))
                (directory / f"{name}.json").write_text(json.dumps(outputs) + "\n")
