"""Time fitting and predicting against skorch, with one module, batches and epochs."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNetClassifier
from torch import nn

from benchmarks import releases
from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import HypervolumeNetClassifier


def perceptron(hidden: Sequence[int]) -> nn.Module:
    """Return a ReLU network from 30 columns to 2 logits."""
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in pairwise([30, *hidden])]
    return nn.Sequential(*sum(layers, ()), nn.Linear(hidden[-1], 2))


def fastest(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Return each call's best time in milliseconds, taking the calls in turn."""
    times = [[timed(call)[1] for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, 1000 * np.min(times, axis=0), strict=True))


def measure(hidden: list[int], rows: int, rounds: int, versions: list[str]) -> Job:
    """Time five epochs in batches of 128, then prediction."""
    X, y = make_classification(rows, 30, n_informative=10, random_state=0)
    X = X.astype(np.float32)
    shared = {"max_epochs": 5, "batch_size": 128, "lr": 1e-3, "train_split": None}
    shared |= {"optimizer": torch.optim.Adam, "verbose": 0}
    models = {
        "skhv": HypervolumeNetClassifier(perceptron(hidden), xi=-1, **shared),
        "mean loss": HypervolumeNetClassifier(perceptron(hidden), xi=np.inf, **shared),
        "skorch": NeuralNetClassifier(
            perceptron(hidden),
            criterion=nn.CrossEntropyLoss,
            iterator_train__shuffle=True,
            **shared,
        ),
        "MLPClassifier": MLPClassifier(hidden, batch_size=128, max_iter=5),
    }
    earlier = [version for version in versions if version != releases.CURRENT]
    for version in earlier:
        net = releases.load(version).HypervolumeNetClassifier
        models[version] = net(perceptron(hidden), xi=-1, **shared)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = fastest({n: lambda m=m: m.fit(X, y) for n, m in models.items()}, rounds)
    result = {"fit, ms": fit["skhv"]}
    result |= {
        f"fit, × {name}": fit[name] / fit["skhv"]
        for name in ("skorch", "MLPClassifier", *earlier)
    }
    result["step with the hypervolume / with the mean"] = fit["skhv"] / fit["mean loss"]
    for label, part, factor in ("1 row", X[:1], 50), ("all rows", X, 1):
        calls = {
            n: lambda n=n, x=part: models[n].predict_proba(x)
            for n in ("skhv", "skorch", *earlier)
        }
        times = fastest(calls, rounds * factor)
        result[f"predict {label}, ms"] = times["skhv"]
        for name in "skorch", *earlier:
            result[f"predict {label}, × {name}"] = times[name] / times["skhv"]
    return result


def main(argv: Sequence[str] | None = None) -> None:
    """Run the timings and print them."""
    options = parser(__doc__)
    releases.add_option(options)
    args = options.parse_args(argv)
    rows, rounds = (200, 1) if args.quick else (20_000, 9)
    shared = {"rows": [rows], "rounds": [rounds], "versions": [args.versions]}
    jobs = grid(hidden=[[100], [256, 256]], **shared)
    runs = run_all("classifier_speed", measure, jobs, args)
    runs.index = runs.pop("hidden").map(str)
    show("Speed; above 1 is faster", runs.drop(columns=list(shared)).T)


if __name__ == "__main__":
    main()
