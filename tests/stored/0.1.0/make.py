"""Write the files in this folder. It needs skhv 0.1.0 itself:

PYTHONPATH=<a checkout of 0.1.0>:tests/stored python tests/stored/0.1.0/make.py
"""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import stored_models as models
import torch
from skorch.callbacks import EpochScoring
from stored_modules import Perceptron

import skhv
from skhv import Domain, DomainExplainer, Interval, Levels, OneHot
from skhv import HypervolumeNetClassifier as Net


def nets():
    X, y = models.numbers(200, 0)
    shared = {"xi": -2, "patience": 1, "tol": 0.05, "max_epochs": 6, "random_state": 0}
    scoring = EpochScoring("balanced_accuracy", lower_is_better=False, name="balanced")
    for name, params in {
        "built_in": {"module__hidden_layer_sizes": (8,)},
        "module": {"module": Perceptron, "module__width": 5, "callbacks": [scoring]},
    }.items():
        net = Net(**shared, **params).fit(X, y)
        X_new, y_new = models.numbers(20, 1)
        further = pickle.loads(pickle.dumps(net)).partial_fit(X, y)
        outputs = {
            "proba": net.predict_proba(X_new).tolist(),
            "predict": net.predict(X_new).tolist(),
            "score": net.score(X_new, y_new),
            "history": net.history.to_list(),
            "fitted": {
                key: getattr(net, key) for key in ("xi_", "best_xi_", "n_iter_")
            },
            "proba_after_partial_fit": further.predict_proba(X_new).tolist(),
        }
        yield f"net_{name}", net, outputs
    yield "net_unfitted", Net(**shared, module__hidden_layer_sizes=(8,)), None


def torch_parts():
    X, y = models.numbers(20, 1)
    X, y = torch.tensor(X).float(), torch.tensor(y == "yes").long()
    network = skhv.TabularNetwork(X, 2, hidden_layer_sizes=(4,)).eval()
    loss = skhv.HypervolumeLoss(xi=-1)
    parts = {
        "network": network,
        "loss": loss,
        "plateau": skhv.PlateauXiScheduler("steps", patience=3).initialize(),
        "epoch": skhv.EpochXiScheduler({1: -2, 3: 0}).initialize(),
    }
    outputs = {"logits": network(X).tolist(), "loss": loss(network(X), y).item()}
    yield "torch_parts", parts, outputs


def explainers():
    ports = [["port_C", "port_Q", "port_S"]]
    for name, (model, params) in {
        "memorised": (models.ByHeart(*models.noisy(300, 0)), {}),
        "few_rows": (models.Corner(), {}),
        "frame": (
            models.Fares(),
            {"one_hot_groups": ports, "constraints": {"fare": (10, None)}},
        ),
        "uniform": (models.Corner(), {"measure": "uniform"}),
        "regressor": (models.Slope(), {"goal": 3.0, "threshold": 1.5}),
    }.items():
        X, y = models.ROWS[name](24 if name == "few_rows" else 300, 0)
        X_new, y_new = models.ROWS[name](60, 1)
        if name == "regressor":
            y, y_new = model.predict(X) + 1, model.predict(X_new) + 1
        weights = 1.0 + np.arange(len(X)) % 3 if name == "memorised" else None
        explainer = DomainExplainer(model, n_domains=2, random_state=0, **params)
        explainer.fit(X, None if name == "uniform" else y, weights)
        assert explainer.domains_
        assert explainer.memorised_ == (name == "memorised")
        outputs = {
            "memorised": explainer.memorised_,
            "domains": [domain.to_dict() for domain in explainer.domains_],
            "tradeoff": [domain.to_dict() for domain in explainer.tradeoff_],
            "summary": explainer.summary().to_dict("list"),
            "transform": explainer.transform(X_new).tolist(),
            "evaluate": explainer.evaluate(X_new, y_new).to_dict("list"),
            "score": explainer.score(X_new),
        }
        yield f"explainer_{name}", explainer, outputs
    yield "explainer_unfitted", DomainExplainer(models.Corner(), n_domains=2), None
    timed = DomainExplainer(models.Late(), random_state=0).fit(models.timed(400))
    yield "explainer_times", timed, None


def domains():
    day, moment = np.datetime64("2024-02-01"), np.datetime64("2024-03-01T12:30:15")
    conditions = {
        "age": Interval(20, 47.5, missing=True, high_closed=False),
        "boxed": Interval(3, low_closed=False, converted=True),
        "day": Interval(day, moment),
        "seen": Interval(high=moment, utc=True),
        "city": Levels(["Oslo", "Rome"], missing=True),
        "flag": Levels([True]),
        "band": Levels(["(3, 7]"], converted=True),
        "port": OneHot(["port_C"], True, columns=["port_C", "port_S"]),
        "state": OneHot(["is_old"], columns=["is_new", "is_old"], boolean=True),
        7: Interval(high=5),
    }
    found = [Domain({name: condition}) for name, condition in conditions.items()]
    found += [Domain({"city": Levels([], missing=True)}), Domain({"age": Interval()})]
    found += [Domain({}, goal=2.5, distance=0.5, for_row=True, meets_threshold=False)]
    found += [
        Domain(
            {name: conditions[name] for name in ("age", "city")},
            target_class="yes",
            goal="low",
            mean=0.25,
            mean_interval=(0.2, 0.3),
            precision=0.125,
            coverage=0.5,
            observed_rate=0.2,
            overall_mean=0.6,
            overall_rate=0.55,
            contributions={"age": (0.4, 0.75), "city": (0.3, 0.625)},
            positions={"age": 0, "city": 4},
        )
    ]
    outputs = [
        {
            "dict": domain.to_dict(),
            "text": str(domain),
            "sql": domain.to_sql(),
            "query": None if 7 in domain.conditions else domain.to_query(),
            "contains": domain.contains(models.every_kind()).tolist(),
        }
        for domain in found
    ]
    yield "domains", found, outputs


if __name__ == "__main__":
    assert Domain({}).to_dict()["format_version"] == 1, "This needs skhv 0.1.0."
    folder = Path(__file__).parent
    for name, made, outputs in (*nets(), *torch_parts(), *explainers(), *domains()):
        packed = gzip.compress(pickle.dumps(made, protocol=5), mtime=0)
        (folder / f"{name}.pkl.gz").write_bytes(packed)
        if outputs is not None:
            (folder / f"{name}.json").write_text(json.dumps(outputs) + "\n")
