import json
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from benchmarks import runs


@pytest.fixture
def inputs(tmp_path):
    """Files in the shapes of MNIST and the Titanic table, filled at random."""
    rng, n = np.random.default_rng(0), 200
    parts = {
        "x_train": (6000, 28, 28),
        "y_train": 6000,
        "x_test": (1000, 28, 28),
        "y_test": 1000,
    }
    np.savez(
        tmp_path / "mnist.npz",
        **{k: rng.integers(10, size=v, dtype="u1") for k, v in parts.items()},
    )
    table = pd.DataFrame(
        rng.exponential(30, (n, 4)), columns=["age", "sibsp", "parch", "fare"]
    )
    for name, levels in {
        "sex": ["f", "m"],
        "pclass": [1, 2, 3],
        "embarked": list("CQS"),
    }.items():
        table[name] = rng.choice(levels, n)
    table.assign(survived=table.sex == "f").to_csv(tmp_path / "titanic.csv")
    images = dict.fromkeys(["mnist", "mnist_recipes"], tmp_path / "mnist.npz")
    return images | {"titanic": tmp_path / "titanic.csv"}


def chooses_by_epoch(results):
    pairs = zip(results["test errors"], results["curve"], strict=True)
    return all(errors in curve and len(curve) == 2 for errors, curve in pairs)


# For each benchmark, what a working product must show even in a quick run.
EXPECTED = {
    "classifier_accuracy": lambda r: r["error"].max() < 0.1,
    "classifier_gpu": lambda r: r["log loss"].max() < np.log(2),
    "classifier_limits": lambda r: r["log loss"].max() < 0.8,
    "classifier_speed": lambda r: (r["fit, × skorch"] > 0).all(),
    "classifier_text": lambda r: r["log loss"].max() < 0.5,
    "classifier_threads": lambda r: r["accuracy"].min() > 0.5,
    "derived_features": lambda r: r["overlap"][r["strength"] == "strong"].min() > 0.9,
    "explain_row": lambda r: r["holds"].all() and r["conditions"].min() > 0,
    "explainer_boxes": lambda r: r["coverage"][r["method"] == "skhv"].max() > 0,
    "explainer_estimates": lambda r: r["holds"].all() and r["error"].max() < 0.5,
    "explainer_noise": lambda r: r["rule"].sum() <= 1,
    "explainer_speed": lambda r: (r["fit"] > 0).all() and (r["rules"] > 0).all(),
    "mnist": lambda r: chooses_by_epoch(r) and r["schedule"].nunique() == 4,
    "mnist_recipes": chooses_by_epoch,
    "optimizer": lambda r: r["gap, %"][r["solver"] == "trust-region"].max() < 5,
    "recourse": lambda r: r["worst box"].min() >= 0.95,
    "rule_lists": lambda r: r["skhv"].max() < 0.15,
    "weak_slices": lambda r: r["quality"][r["method"] == "skhv"].max() > 0.1,
    "scaling": lambda r: (r.select_dtypes("number") > 0).all(axis=None),
    "titanic": lambda r: r["fixed values kept"].min() == 1,
    "when_it_helps": lambda r: r["error"][r["condition"] == "20% flipped"].max() < 0.2,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_quick_mode(name, inputs, tmp_path, capsys):
    data = ["--data", str(inputs[name])] if name in inputs else []
    if name == "classifier_gpu":
        data = ["--modes", "cpu"]
    if name in ("classifier_speed", "explainer_speed"):
        data = ["--versions", "current"]  # others need the git history
    if name == "explainer_estimates":
        data = ["--methods", "auto", "held_out=True", "sample splitting"]
    import_module(f"benchmarks.{name}").main(["--quick", "--out", str(tmp_path), *data])
    assert "---|" in capsys.readouterr().out
    lines = (tmp_path / f"{name}-quick.jsonl").read_text().splitlines()
    results = pd.DataFrame(r["job"] | r["result"] for r in map(json.loads, lines))
    assert EXPECTED[name](results), results.to_string()


def test_an_interrupted_run_resumes(tmp_path):
    args, done = runs.parser("").parse_args(["--out", str(tmp_path)]), []

    def measure(n):
        done.append(n)
        return {"square": n * n}

    runs.run_all("squares", measure, runs.grid(n=[1, 2]), args)
    with (tmp_path / "squares.jsonl").open("a") as file:
        file.write('{"job": {"n": 3}, "res')
    assert runs.run_all("squares", measure, runs.grid(n=[1, 2, 3]), args)[
        "square"
    ].tolist() == [1, 4, 9]
    assert done == [1, 2, 3]
