"""A frequency table gives what the cases that it counts would."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from torch import nn

from skhv import HypervolumeNetClassifier
from skhv.hypervolume._frequencies import _MAX_CASES


def crosstab(shape, n_classes, size, concentration=1.0):
    """Return a table's cells, labels and counts, without the empty rows."""
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(product(*map(range, shape))).astype(str).add_prefix("c")
    rates = rng.dirichlet([concentration] * n_classes, len(cells))
    counts = rng.multinomial(rng.integers(size // 2, size, len(cells)), rates)
    rows, labels = counts.nonzero()
    return cells.iloc[rows], labels, counts[rows, labels]


def one_hot(X):
    return pd.get_dummies(X).to_numpy(np.float32)


def assert_same_as_cases(read, X, y, counts, **params):
    net = HypervolumeNetClassifier(max_epochs=2, random_state=0, **params)
    found = net.fit(read(X), y, sample_weight=counts).predict_proba(read(X))
    cases = np.arange(len(y)).repeat(counts)
    expected = net.fit(read(X.iloc[cases]), y[cases]).predict_proba(read(X))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "table",
    [
        crosstab((5, 3), 3, 40),
        crosstab((50,), 2, 20),
        crosstab((5, 3), 3, 40, concentration=1e-4),
        crosstab((2, 2), 2, 40, concentration=1e-4),
    ],
    ids=["mixed cells", "many levels", "one label a cell", "tiny"],
)
@pytest.mark.parametrize(
    "params", [{}, {"train_split": None}, {"class_weight": "balanced"}]
)
def test_a_table_equals_its_cases(table, params):
    assert_same_as_cases(lambda X: X, *table, **params)


@pytest.mark.parametrize(
    ("read", "has_module"),
    [
        (lambda X: pl.DataFrame(X.to_dict("list")), False),
        (lambda X: X.to_numpy().tolist(), False),
        (lambda X: sparse.csr_array(one_hot(X)), False),
        (lambda X: sparse.csr_array(one_hot(X)), True),
        (lambda X: torch.tensor(one_hot(X)), True),
        (lambda X: {"input": one_hot(X)}, True),
    ],
)
def test_any_input_may_be_a_table(read, has_module):
    module = nn.Linear(8, 3) if has_module else None
    assert_same_as_cases(read, *crosstab((5, 3), 3, 40), module=module)


@pytest.mark.parametrize("n_members", [1, "auto"])
def test_a_frequency_table_gives_its_rates(n_members):
    X, y = np.repeat(list("abcdef"), 2)[:, None], [0, 1] * 6
    net = HypervolumeNetClassifier(n_members=n_members, random_state=0)
    net.fit(X, y, sample_weight=[90, 10, 10, 90] * 3)
    assert net.predict_proba(X[::2])[:, 1] == pytest.approx([0.1, 0.9] * 3, abs=0.07)


@pytest.mark.parametrize("scale", [1, 0.37])
def test_huge_counts_give_their_rates_from_fewer_cases(scale):
    X, y, counts = crosstab((5, 3), 3, 10**9)
    net = HypervolumeNetClassifier(n_members=1, max_epochs=4, random_state=0)
    net.fit(X, y, sample_weight=counts * scale)
    rates = counts.reshape(-1, 3) / counts.reshape(-1, 3).sum(axis=1, keepdims=True)
    assert np.abs(net.predict_proba(X[::3]) - rates).mean() < 0.02
    n_rows = sum(
        batch.get("train_batch_size", 0) for batch in net.history[0, "batches"]
    )
    assert _MAX_CASES / 2 < n_rows < _MAX_CASES


@pytest.mark.parametrize("library", [pd, pl])
def test_a_module_still_checks_the_names_of_columns(library):
    X, y, counts = crosstab((5, 3), 3, 40)
    X = library.DataFrame(X.astype(float).to_dict("list"))
    net = HypervolumeNetClassifier(nn.Linear(2, 3), max_epochs=1)
    with pytest.raises(ValueError, match="feature names should match"):
        net.fit(X, y, sample_weight=counts).predict(X[["c1", "c0"]])


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=(27, 2)),
        lambda rng: rng.integers(3, size=(200, 2)),
        lambda rng: rng.integers(60, size=(200, 2)),
        lambda rng: np.array(list(product(range(20), range(10)))),
    ],
    ids=["tiny", "many equal rows", "some equal rows", "panel"],
)
def test_survey_weights_are_no_counts(make):
    X = make(rng := np.random.default_rng(0))
    y, weights = rng.integers(10, size=len(X)), rng.integers(1, 9, len(X))
    net = HypervolumeNetClassifier(max_epochs=2, random_state=0)
    expected = net.fit(X, y, sample_weight=weights / 64).predict_proba(X)
    found = net.fit(X, y, sample_weight=weights * 64).predict_proba(X)
    np.testing.assert_array_equal(found, expected)
