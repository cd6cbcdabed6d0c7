import datetime as dt
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skhv import DomainExplainer, Interval, Levels

MEASURES = ["data", "uniform", "kde"]


def planted(X):
    return np.asarray(X["u"] > 0.5) & np.isin(X["city"], ["Oslo", "Rome"])


def test_a_pipeline_and_lightgbm_get_frames_like_x(X):
    X = X.astype({"city": "category"})
    encode = make_column_transformer(
        (OneHotEncoder(), ["city"]), (StandardScaler(), ["u"])
    )
    for model in (
        make_pipeline(encode, LogisticRegression()),
        LGBMClassifier(verbose=-1, n_jobs=1),
    ):
        domain = DomainExplainer(model, random_state=0).fit(X, planted(X)).domains_[0]
        assert set(domain.conditions) == {"u", "city"}


def test_polars_and_arrays_give_what_pandas_gives(explain, X):
    expected = explain(planted, X).domains_
    explainer = explain(planted, pl.from_pandas(X))
    assert explainer.domains_ == expected
    assert isinstance(explainer.summary(), pl.DataFrame)
    for rows in X.to_numpy(), X.to_numpy().tolist():
        (domain,) = explain(
            lambda A: planted({"u": A[:, 0], "city": A[:, 3]}), rows
        ).domains_
        assert list(domain.conditions.values()) == list(expected[0].conditions.values())
    assert (expected[0].contains(X.to_numpy()) == expected[0].contains(X)).all()


def assorted(X):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(X["count"] * 20, "D")
    return X.assign(
        small=X["count"].astype("int8"),
        huge=X["count"] + 2**62,
        single=X.u.astype("float32"),
        nullable=X["count"].astype("Int64").where(X.flag),
        category=X.city.astype("category"),
        time=days.where(X.v < 0.9),
        zoned=days.dt.tz_localize("Asia/Tokyo"),
        date=days.dt.date,
        gap=pd.to_timedelta(X["count"], "h"),
        constant=3.5,
        empty=np.nan,
    )


@pytest.mark.filterwarnings("ignore:The column 'tags' holds lists")
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_model_sees_only_rows_that_could_be_real(explain, X, measure, library):
    X = assorted(X[:400])
    if library == "pandas":
        X = X.assign(
            text=X.city.astype(object),
            money=X["count"].map(Decimal),
            tags=[[1]] * len(X),
        )
        X.index = X.index % 7
    given = X.copy() if library == "pandas" else pl.from_pandas(X)
    explainer = explain(planted, given, measure=measure)
    explainer.explain_row(given[:1])
    for batch in explainer.estimator.batches:
        assert list(batch.columns) == list(given.columns)
        assert list(batch.dtypes) == list(given.dtypes)
        batch = (
            batch
            if library == "pandas"
            else batch.to_pandas().astype({"nullable": "Int64"})
        )
        assert set(batch.city) <= set(X.city)
        for name in (
            "u",
            "count",
            "small",
            "huge",
            "single",
            "time",
            "zoned",
            "constant",
        ):
            assert batch[name].dropna().between(X[name].min(), X[name].max()).all()
    if library == "pandas":
        pd.testing.assert_frame_equal(given, X)


def test_a_model_that_works_in_place_cannot_change_x(X):
    X, y = X[["u", "v"]].to_numpy(), X.u > 0.5
    before = X.copy()
    explainer = DomainExplainer(
        make_pipeline(StandardScaler(copy=False), LogisticRegression()), random_state=0
    )
    assert explainer.fit(X, y).domains_[0].precision > 0.99
    assert (before == X).all()


@pytest.mark.parametrize(
    ("column", "dtype", "absent"),
    [
        ("count", float, np.nan),
        ("count", "Int64", pd.NA),
        ("count", object, None),
        ("count", "double[pyarrow]", pd.NA),
        ("city", object, None),
        ("city", object, pd.NA),
        ("city", "string", pd.NA),
        ("city", "category", np.nan),
        ("flag", "boolean", pd.NA),
    ],
)
def test_missing_values_can_be_selected_or_excluded(explain, X, column, dtype, absent):
    X[column] = X[column].astype(dtype)
    X.loc[X.v < 0.3, column] = absent
    for goal, text in ("high", "is missing"), ("low", "is not missing"):
        domain = explain(lambda X: X[column].isna(), X, goal=goal).domains_[0]
        assert str(domain).startswith(f"{column} {text}\n")
        assert (domain.contains(X) == (X[column].isna() == (goal == "high"))).all()


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("declared", [False, True])
def test_one_hot_columns(explain, X, measure, drop_first, declared):
    X = pd.get_dummies(X[["u", "city", "flag"]], drop_first=drop_first, dtype=int)
    group = [name for name in X if name.startswith("city")]
    X = X[[group[0], "u", "flag", *group[1:]]]

    def f(X):
        assert X[group].isin([0, 1]).all(axis=None)
        assert X[group].sum(axis=1).between(not drop_first, 1).all()
        return (X.city_Rome == 1) & X.flag

    explainer = explain(
        f, X, measure=measure, one_hot_groups=[group] if declared else None
    )
    assert ("city = city_Rome" if declared else "city_Rome = 1") in str(
        explainer.domains_[0]
    )
    assert (explainer.transform(X)[:, 0] == f(X)).all()
    low = explain(f, X, goal="low", measure=measure).tradeoff_
    assert {name for domain in low for name in domain.conditions} <= {
        "city_Rome",
        "flag",
    }


@pytest.mark.parametrize("name", ["time", "zoned", "date"])
def test_dates(explain, X, name):
    X = assorted(X)[[name, "u"]]
    start = X[name].dropna().sort_values().iloc[1500]
    domain = explain(lambda X: X[name] >= start, X).domains_[0]
    assert str(domain).startswith(f"{name} >= 2024-0")
    assert (domain.contains(X) == (X[name] >= start)).all()
    assert X.query(domain.to_query()).index.equals(X.index[X[name] >= start])
    constraint = {name: (start, None)}
    assert (
        explain(lambda X: X.u, X, constraints=constraint, measure="uniform")
        .domains_[0]
        .conditions[name]
        .low
        is not None
    )


def test_an_id_is_never_memorised(explain, X):
    X["id"] = [f"row {i}" for i in range(len(X))]
    lucky = set(X.id[X.v > 0.5])
    with pytest.warns(UserWarning, match="'id' is read as an identifier"):
        explainer = explain(lambda X: 0.5 * X.id.isin(lucky) + 0.4 * (X.u > 0.5), X)
    assert [list(domain.conditions) for domain in explainer.domains_] == [["u"]]


def test_codes_declared_categorical_and_many_levels(explain, X):
    X["code"] = np.random.default_rng(0).integers(100, size=len(X))
    explainer = explain(
        lambda X: X.code % 7 == 0, X, categorical_features=["code"], max_levels=None
    )
    assert explainer.domains_[0].conditions == {"code": Levels(range(0, 100, 7))}
    assert not explainer.transform(X.assign(code=700)).any()


@pytest.mark.parametrize("max_levels", [3, 10])
def test_a_condition_names_few_levels_inside_or_outside(explain, X, max_levels):
    X["shop"] = [f"s{i % 40}" for i in range(len(X))]
    shops = [f"s{i}" for i in range(8)]
    params = {"max_levels": max_levels, "n_domains": 1}
    for goal in "high", "low":
        explainer = explain(lambda X: X.shop.isin(shops), X, goal=goal, **params)
        for domain in explainer.tradeoff_:
            assert len(domain.conditions["shop"].levels) <= max_levels
        condition = explainer.domains_[0].conditions["shop"]
        assert set(condition.levels) <= set(shops)
        assert len(condition.levels) == min(max_levels, 8)
        assert condition.exclude == (goal == "low")
        assert explainer.transform(X[:9].assign(shop="new")).all() == (goal == "low")


def test_levels_that_only_add_noise_are_not_named(explain, X):
    rng = np.random.default_rng(1)
    X["shop"] = rng.integers(300, size=len(X))

    def f(X):
        return 0.3 * (X.u > 0.5) + 0.7 * (1e3 * X.shop * X.v % 1)

    explainer = explain(f, X, categorical_features=["shop"])
    assert [list(domain.conditions) for domain in explainer.domains_] == [["u"]]


def end_less_start(X):
    return np.log(X.end - X.start)


def raising(X):
    if (X.end <= X.start).any():
        raise RuntimeError("A stay cannot end before it starts.")
    return end_less_start(X)


@pytest.mark.parametrize("length", [end_less_start, raising])
def test_a_model_may_refuse_made_up_rows(explain, X, length):
    X = X.assign(start=365 * X.u, end=365 * X.u + 1 + X["count"], copy=X.v)

    def f(X):
        return 0.8 * (X.v > 0.7) + length(X) / 20

    assert explain(f, X).domains_[0].conditions == {"v": Interval(0.7)}
    with pytest.raises((RuntimeError, RuntimeWarning), match="measure='data'"):
        explain(f, X, measure="uniform")


def test_new_levels_are_outside_and_a_changed_type_is_named(explain, X):
    explainer = explain(lambda X: (X.city > "P") & (X["count"] < 9), X)
    assert not explainer.transform(X[:9].assign(city="Accra")).any()
    with pytest.warns(UserWarning, match="100% of the rows.*'city'.*'Accra'"):
        assert not explainer.transform(X.assign(city="Accra")).any()
    for dtype in float, str:
        converted = X.astype({"count": dtype})
        assert (explainer.transform(converted) == explainer.transform(X)).all()
    for changed, name in (
        (X.assign(count="many"), "count"),
        (X.assign(city=1), "city"),
    ):
        with pytest.raises(ValueError, match=f"column '{name}'"):
            explainer.transform(changed)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(50) * 1e-300,
        np.arange(50) * 3e306,
        1 + np.arange(50) * 2.0**-52,
        np.arange(50) + 2**62,
        np.arange(50, dtype=np.uint64) + 2**63,
        (np.arange(50) / 10).astype(np.float32),
        np.r_[-np.inf, np.arange(48.0), np.inf],
    ],
)
@pytest.mark.parametrize("cut", [1, 23, 49])
def test_extreme_and_close_values(explain, X, values, cut):
    X = pd.DataFrame({"x": np.resize(values, len(X)), "u": X.u})
    domain = explain(lambda X: X.x >= values[cut], X).domains_[0]
    rule = str(domain).splitlines()[0]
    assert (domain.contains(X) == (X.x >= values[cut])).all()
    assert (X.eval(rule) == (X.x >= values[cut])).all()


@pytest.mark.parametrize("n_rows", [20, 40])
def test_few_rows_give_a_rule_and_a_wide_interval(explain, X, n_rows):
    domain = explain(lambda X: X.u, X[:n_rows]).domains_[0]
    assert list(domain.conditions) == ["u"]
    assert np.ptp(domain.mean_interval) > 0.1


def test_a_rare_class(explain, X):
    domain = explain(lambda X: np.where(X.u > 0.99, 0.3, 0.001), X).domains_[0]
    assert domain.conditions == {"u": Interval(0.99)}


def test_empty_rows_do_not_count(explain, X):
    X = X.drop(columns=["count", "flag"])
    padded = X.reindex([-1, *X.index, -2])
    assert explain(planted, padded).domains_ == explain(planted, X).domains_


@pytest.mark.parametrize("labelled", [False, True])
def test_cases_of_which_nothing_is_known_do_count(explain, X, labelled):
    unknown = X.flag
    X = X.drop(columns=["count", "flag"]).mask(unknown, axis=0)
    y = np.where(unknown, "yes", "no") if labelled else None
    domain = explain(lambda X: X.u.isna(), X, y).domains_[0]
    assert domain.conditions == {"u": Levels([], missing=True)}
    assert domain.coverage == pytest.approx(unknown.mean())


@pytest.mark.parametrize("sentinel", [999, 1e9])
@pytest.mark.parametrize("goal", ["high", "low"])
def test_one_wild_output_does_not_steer_the_search(X, sentinel, goal):
    X = X[["u", "v"]].copy()
    X.loc[abs(X.u - 0.5).idxmin(), "v"] = sentinel
    model = SimpleNamespace(predict=lambda X: 10 * X.u + X.v)
    domain = DomainExplainer(model, goal=goal, random_state=0).fit(X).domains_[0]
    assert list(domain.conditions) == ["u"]
    assert domain.mean == pytest.approx(
        model.predict(X)[domain.contains(X)].mean(), abs=0.1
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_outputs_on_any_scale(X, scale):
    X, model = X[["u", "v"]], SimpleNamespace(predict=lambda X: scale * X.u)
    domain = DomainExplainer(model, random_state=0).fit(X, scale * X.u).domains_[0]
    assert domain.mean / scale == pytest.approx(5 / 6, abs=0.03)


def test_a_model_that_draws_random_numbers_still_ignores_columns(explain, X):
    rng = np.random.default_rng(0)
    explainer = explain(
        lambda X: (X.u + X.v) / 3 + rng.random(len(X)) / 100, X.assign(proxy=X.u + X.v)
    )
    assert set(explainer.domains_[0].conditions) == {"u", "v"}


def test_predict_alone_may_refuse_made_up_rows(scorer, X):
    class Strict(scorer):
        def predict(self, X):
            raising(X)
            return np.where(X.v > 0.5, "yes", "no")

    X = X.assign(start=365 * X.u, end=365 * X.u + 0.01)
    model = Strict(lambda X: 0.4 + 0.2 * (X.v > 0.5) + (X.end + X.start) / 1e5)
    explainer = DomainExplainer(model, random_state=0).fit(X, model.predict(X))
    assert explainer.domains_[0].conditions == {"v": Interval(0.5)}


def test_padded_levels_in_fit_get_warning(explain, X):
    with pytest.warns(UserWarning, match="'city' has levels that differ only in"):
        explain(planted, X.assign(city=X.city.where(X.flag, X.city + " ")))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"target_class": "yas"}, r"\['no', 'yes'\]"),
        ({"constraints": {"town": "Oslo"}}, "'town'.*'city'"),
        ({"constraints": {"city": "Olso"}}, "'Oslo'"),
        ({"constraints": {"u": (0.9, 0.1)}}, "in order"),
        ({"constraints": {"u": dt.date(2020, 1, 1)}}, "numeric"),
        ({"features": ["w"]}, "'w'.*'u'"),
        ({"one_hot_groups": [["flag", "count"]]}, "'count' must hold only 0 and 1"),
        ({"max_levels": 0}, "max_levels"),
        ({"min_coverage": 1.5}, "min_coverage"),
        ({"min_coverage": 10**6}, "at most the 3000 rows"),
        ({"measure": "volume"}, "uniform"),
        ({"goal": 0.5, "threshold": -1}, "distance"),
        ({"y": [0, 1] * 1500}, "the model's are"),
        ({"y": ["no", "maybe"] * 1500}, "the model's are"),
        ({"y": ["no", None] * 1500}, "missing"),
        ({"sample_weight": [-1] * 3000}, "sample_weight"),
        ({"groups": [1] * 3000}, "1 group"),
    ],
)
def test_bad_input(explain, X, params, message):
    with pytest.raises(ValueError, match=message):
        explain(planted, X, **params)
