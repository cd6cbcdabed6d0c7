import warnings
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from skhv import Domain, DomainExplainer, Interval, Levels


@pytest.fixture
def loans():
    rng, n = np.random.default_rng(0), 3000
    return pd.DataFrame(
        {
            "term": rng.choice([36, 60], n),
            "amount": rng.integers(1000, 40_000, n),
            "rate": rng.uniform(0.03, 0.3, n),
            "home": pd.Categorical(rng.choice(["own", "rent", "family"], n)),
            "opened": pd.Timestamp("2020", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(900, size=n), "D"),
        }
    )


def approve(X):
    return (X.term == 36) & (X.amount <= 12_000) | (X.home == "own") & (X.rate < 0.1)


@pytest.fixture
def row(loans):
    return loans.iloc[0].to_dict() | {
        "term": 60,
        "amount": 30_000,
        "rate": 0.2,
        "home": "rent",
    }


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_it_reads_as_the_planted_rule(explain, loans, row, library):
    explainer = explain(
        lambda X: approve(X if library is pd.DataFrame else X.to_pandas()),
        library(loans),
    )
    (box,) = explainer.recourse(row, ["term", "amount", "opened"])
    assert box.conditions.keys() == {"term", "amount"}
    assert box.conditions["term"] == Interval(36, 36)
    assert box.conditions["amount"].low is None
    assert 11_000 <= box.conditions["amount"].high <= 12_000
    assert (box.target_class, box.precision, box.precision_on) == ("yes", 1, "changed")
    assert Domain.from_dict(box.to_dict()) == box
    for batch in explainer.estimator.batches:
        assert list(batch.dtypes) == list(library(loans).dtypes)


def test_the_fewest_columns_come_nearest_first(explain, loans, row):
    explainer = explain(approve, loans)
    boxes = explainer.recourse(row | {"rate": 0.101, "amount": 39_000}, list(loans))
    assert [set(box.conditions) for box in boxes] == [
        {"rate", "home"},
        {"term", "amount"},
    ]
    (box,) = explainer.recourse(row | {"rate": 0.05}, list(loans))
    assert box.conditions == {"home": Levels(["own"])}


def test_limits_are_kept_and_shown(explain, loans, row):
    explainer = explain(approve, loans)
    (box,) = explainer.recourse(row, {"term": None, "amount": (5000, None)})
    assert box.conditions["amount"].low == 5000
    assert not explainer.recourse(row, {"term": None, "amount": (15_000, None)})
    assert not explainer.recourse(row, {"rate": None, "home": ["rent", "family"]})
    assert not explainer.recourse(row, ["opened"])
    for features, message in (["amout"], "amout"), ([], "one column"), ("term", "list"):
        with pytest.raises(ValueError, match=message):
            explainer.recourse(row, features)


@pytest.mark.parametrize(
    "change", [{"rate": None}, {"home": "boat"}, {"amount": None}, {"amount": 1e9}]
)
def test_the_row_may_have_gaps_and_unseen_values(explain, loans, row, change):
    (box,) = explain(approve, loans).recourse(row | change, ["term", "amount"])
    assert approve(loans)[box.contains(loans)].all()
    assert box.contains(loans).mean() > 0.12


def test_a_time_can_change(explain, loans, row):
    cut = pd.Timestamp("2020-07-01", tz="Asia/Tokyo")
    (box,) = explain(lambda X: X.opened < cut, loans).recourse(
        row | {"opened": loans.opened.max()}, ["opened"]
    )
    assert cut - pd.Timedelta("30D") < loans.opened[box.contains(loans)].max() < cut


def test_a_row_that_has_the_class_needs_no_change(explain, loans, row):
    explainer = explain(approve, loans)
    (box,) = explainer.recourse(row, ["term"], target_class="no")
    assert str(box).startswith("no change")
    with pytest.raises(ValueError, match="one of"):
        explainer.recourse(row, ["term"], target_class="maybe")


def test_undeclared_one_hot_columns_change_together(explain, loans):
    X = pd.get_dummies(loans.drop(columns="opened"), dtype=int)

    def owns(X):
        assert (X.filter(like="home").sum(axis=1) == 1).all()
        return X.home_own == 1

    (box,) = explain(owns, X).recourse(X[X.home_rent == 1][:1], list(X))
    assert box.conditions == {"home_own": Interval(1, 1), "home_rent": Interval(0, 0)}


def test_many_columns_and_classes_against_a_linear_model():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(3000, 8))
    model = LogisticRegression().fit(X, np.digitize(X.sum(axis=1), [-1, 1]))
    explainer = DomainExplainer(model, target_class=2, random_state=0).fit(X)
    for x in X[X.sum(axis=1) < -3][:5]:
        box, *_ = explainer.recourse(x, range(8), target_class=2)
        points = np.tile(x, (2000, 1))
        for name, side in box.conditions.items():
            points[:, box.positions[name]] = rng.uniform(side.low, side.high or 1, 2000)
        assert np.mean(model.predict(points) == 2) > 0.95
        fewest = np.cumsum(np.sort(1 - x)[::-1]).searchsorted(1 - x.sum()) + 1
        assert len(box.conditions) <= fewest + 1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_on_a_small_grid_it_agrees_with_brute_force(seed):
    class Table:
        classes_ = np.array([False, True])
        cells = np.random.default_rng(seed).random((4, 4, 4)) < 0.1
        cells[0, 0, 0], cells[3, 3, 3] = False, True

        def predict_proba(self, X):
            return np.eye(2)[self.cells[tuple(X.T)] * 1]

    X = np.array(list(product(range(4), repeat=3)) * 20)
    with warnings.catch_warnings(action="ignore"):
        explainer = DomainExplainer(Table(), random_state=0).fit(X)
    boxes = explainer.recourse(X[0], range(3))
    fewest = np.count_nonzero(np.argwhere(Table.cells), axis=1).min()
    assert {len(box.conditions) for box in boxes} == {fewest}
    for box in boxes:
        fixed = [j for j in range(3) if f"x{j}" not in box.conditions]
        inside = X[box.contains(X) & ~X[:, fixed].any(axis=1)]
        assert Table.cells[tuple(inside.T)].all()


def test_flags_that_never_meet_by_chance_change_alone(explain, loans):
    X = loans[:1000].assign(
        late=loans.index[:1000] < 30, backed=loans.index[:1000] >= 970
    )
    explainer = explain(lambda X: ~X.late | X.backed, X)
    assert explainer.recourse(X[:1], ["backed"])[0].conditions == {
        "backed": Levels([True])
    }


def test_a_value_of_one_row_in_thousands_can_be_reached(explain, loans):
    X = loans.assign(kids=np.append(np.arange(2992) % 4, range(4, 12)))
    explainer = explain(lambda X: X.kids > 2, X)
    for kids in range(4, 12):
        (box,) = explainer.recourse(X[:1], {"kids": [kids]})
        assert box.conditions == {"kids": Interval(kids, kids)}


def test_a_column_that_is_mostly_zero_is_tried_between_its_other_values(explain, X):
    rng = np.random.default_rng(0)
    gains = rng.lognormal(8, 1.5, len(X)).round() * (rng.random(len(X)) < 0.1)
    X = X.assign(gain=gains)
    explainer = explain(lambda X: X.gain.between(3500, 9000), X)
    (box,) = explainer.recourse(X[X.gain == 0][:1], ["gain"])
    assert 3500 <= box.conditions["gain"].low <= 4500
    assert 7000 <= box.conditions["gain"].high <= 9000
    with pytest.raises(ValueError, match="not the changes for one"):
        explainer.evaluate(X, domains=box)


def test_columns_that_cannot_change_are_named(explain, X):
    X = X[["v"]].assign(card=X.u < 0.3, paper=X.u > 0.65)
    explainer, row = explain(lambda X: X.card, X), X[X.paper][:1]
    with pytest.warns(UserWarning, match="'card', 'paper'.*only together"):
        assert explainer.recourse(row, ["card"]) == []
    with pytest.warns(UserWarning, match="'v' has no other value"):
        assert explainer.recourse(row, {"v": (2, 3)}) == []
    assert explainer.recourse(row, ["card", "paper"])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_on_float32_selects_the_same_rows_in_any_precision(sign):
    X = pd.DataFrame({"a": np.arange(100, 600, dtype="f4").repeat(2) / 10})
    row = X.iloc[[-1 if sign > 0 else 0]]
    for cut in np.arange(20, 50, 3.7):
        model = LogisticRegression().fit(X, sign * X.a > sign * cut)
        (box,) = DomainExplainer(model, random_state=0).fit(X).recourse(row, ["a"])
        assert box.contains(X).sum() == len(X.query(box.to_query())) > 0
