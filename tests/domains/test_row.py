import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn.dummy import DummyClassifier

from skhv import Domain, DomainDisplay, DomainExplainer, Interval, Levels


def mixed(X):
    return ((X.u > 0.5) & (X.city != "Pune")) | X.gappy.isna()


def test_rules_hold_the_row_and_their_precision(explain, X, fresh):
    explainer = explain(mixed, X)
    for i in range(30):
        domain, label = explainer.explain_row(X.iloc[i]), mixed(X)[i]
        assert domain.contains(X)[i]
        assert domain.target_class == ("yes" if label else "no")
        assert domain.meets_threshold
        assert domain.precision >= 0.95
        assert np.mean(mixed(fresh)[domain.contains(fresh)] == label) > 0.92
        assert domain.coverage > 0.12


@pytest.mark.parametrize(
    "change",
    [
        {"u": 50.0},
        {"u": -50.0},
        {"u": np.nan},
        {"u": 0.50001},
        {"city": "Accra"},
        {"city": None},
        {"count": 2.5},
    ],
)
def test_an_unusual_row_is_inside_its_rule(explain, X, change):
    row = X.iloc[0].to_dict() | {"gappy": 0.0} | change
    explainer = explain(
        lambda X: mixed(X) & (X["count"] > 1), X.astype({"city": "category"})
    )
    assert explainer.explain_row(row).contains(pd.DataFrame([row]))[0]


def test_every_form_of_a_row(explain, X):
    explainer = explain(mixed, X)
    row = X.iloc[[3]]
    forms = [
        row.iloc[0],
        row.iloc[0].to_dict(),
        row.to_numpy()[0],
        row[row.columns[::-1]],
        pl.from_pandas(row),
    ]
    assert {explainer.explain_row(form) for form in forms} == {
        explainer.explain_row(row)
    }
    for bad, message in (X[:2], "one row"), ({"u": 1}, "lacks"), ([1, 2], "6 values"):
        with pytest.raises(ValueError, match=message):
            explainer.explain_row(bad)


def test_a_lender_gets_the_reason_for_the_decline(explain, X):
    row = X.iloc[0].to_dict() | {"u": 0.6}
    assert explain(lambda X: X.u / 4, X).explain_row(row).target_class == "no"
    domain = explain(lambda X: X.u / 4, X, decision_threshold=0.1).explain_row(
        row, precision=1
    )
    assert (domain.target_class, domain.conditions) == ("yes", {"u": Interval(0.4)})


def test_it_does_not_overstate_where_no_box_exists(explain, X):
    def stripes(X):
        return np.sin(50_000 * (X.u + X.v)) > 0

    with pytest.warns(UserWarning, match="than chance"):
        explainer = explain(stripes, X, max_conditions=1)
    domain = explainer.explain_row(X.iloc[0])
    assert not domain.meets_threshold
    assert domain.precision < 0.7
    assert "does not reach the precision" in str(domain)


def test_the_class_is_that_of_predict_whatever_its_cut_off(scorer, X):
    class Tuned(scorer):
        def predict(self, X):
            return np.where(self.predict_proba(X)[:, 1] > 0.499, "yes", "no")

    # No row of X has a score near the cut-off, so nothing in fit can reveal it.
    explainer = DomainExplainer(Tuned(lambda X: X.u), random_state=0)
    explainer.fit(X[abs(X.u - 0.5) > 0.1])
    assert (
        explainer.explain_row(X.iloc[0].to_dict() | {"u": 0.4995}).target_class == "yes"
    )


def test_a_missing_flag_does_not_become_true(explain, X):
    explainer = explain(lambda X: X.flag.eq(True), X)
    assert (
        explainer.explain_row(X.iloc[0].to_dict() | {"flag": None}).target_class == "no"
    )


def normal(n, width, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, width))
    return pd.DataFrame(values).add_prefix("x")


def moved_into(domain, rows):
    rng, rows = np.random.default_rng(0), rows.copy()
    for name, condition in domain.conditions.items():
        inside = Domain({name: condition}).contains(rows)
        others = rng.choice(rows[name][inside], len(rows))
        rows[name] = rows[name].where(inside, others)
    return rows


def rare(X):
    return expit(X.to_numpy() @ np.linspace(0.8, 0.1, X.shape[1]) - 3)


@pytest.mark.parametrize("precision", [0.8, 0.95, 0.99])
def test_rows_of_a_rare_class_get_rules_that_hold_on_moved_rows(explain, precision):
    X, fresh = normal(3000, 10), normal(20_000, 10, seed=1)
    explainer = explain(rare, X)
    for _, row in X[rare(X) > 0.5][:8].iterrows():
        domain = explainer.explain_row(row, precision)
        assert (domain.meets_threshold, domain.precision_on) == (True, "moved")
        assert domain.contains(row.to_frame().T)[0]
        truth = np.mean(rare(moved_into(domain, fresh)) > 0.5)
        assert truth > precision - 0.01
        assert domain.precision == pytest.approx(truth, abs=0.06)
        assert all(p.mean < domain.mean + 0.03 for p in domain.contributions.values())
        assert "moved into the box" in str(domain)


def test_a_limit_on_conditions_is_kept_even_if_the_rule_then_fails(explain):
    X = normal(3000, 10)
    row = X.iloc[np.abs(rare(X) - 0.51).argmin()]
    domain = explain(rare, X, max_conditions=2).explain_row(row)
    assert (len(domain.conditions), domain.meets_threshold) == (2, False)


def test_a_rare_planted_box_is_recovered(explain, X):
    def planted(X):
        return (X.u > 0.9) & (X.city == "Lima") & (X["count"] < 6)

    row = X.iloc[0].to_dict() | {"u": 0.97, "city": "Lima", "count": 2}
    domain = explain(planted, X).explain_row(row)
    assert domain.conditions.keys() == {"u", "city", "count"}
    assert 0.89 < domain.conditions["u"].low < 0.93
    assert domain.conditions["count"] == Interval(high=5)


def test_either_of_two_sufficient_causes_is_a_reason(explain):
    X = normal(1000, 5)
    explainer = explain(lambda X: (X.x0 > 2) | (X.x1 > 2), X)
    domain = explainer.explain_row([2.5, 2.5, 0, 0, 0])
    assert domain.meets_threshold
    assert list(domain.conditions) in (["x0"], ["x1"])


@pytest.mark.parametrize("intercept", [0, 1, 20])
def test_a_common_class_gets_a_real_reason(explain, intercept):
    X = normal(3000, 4)
    explainer = explain(lambda X: expit(X.x0 - 2 - intercept), X)
    for domain in explainer.explain_rows(X[X.x0 < 1][:50]):
        assert list(domain.conditions) == ["x0"]
        assert domain.meets_threshold


@pytest.mark.parametrize("bulk", [False, True])
def test_a_rule_names_only_what_the_model_reads_for_the_row(explain, bulk):
    X = normal(4000, 5)
    X["x3"] = 0.95 * X.x0 + 0.31 * X.x3
    explainer = explain(
        lambda X: np.where(X.x2 > 1, X.x3 > 0, (X.x0 > 0) & (X.x1 > 0)), X
    )
    rows = np.flatnonzero(X.x2 > 1)[:20]
    domains = explainer.explain_rows(X) if bulk else None
    for i in rows:
        domain = domains[i] if bulk else explainer.explain_row(X.iloc[i])
        assert domain.conditions.keys() <= {"x2", "x3"}


@pytest.mark.parametrize("n_gaps", [0, 3, 40])
def test_a_rule_holds_for_rows_with_the_same_gap(explain, X, n_gaps):
    def score(X):
        return expit(8 * (X.u.fillna(0.5) - 0.6) + 2 * (X.v - 0.5))

    explainer = explain(score, X.assign(u=X.u.mask(X.index < n_gaps)))
    alike = X.assign(u=np.nan)
    for domain in explainer.explain_rows(pd.concat([X, alike[alike.v > 0.95]]))[
        len(X) :
    ]:
        assert np.mean(score(alike[domain.contains(alike)]) > 0.5) > 0.9


def test_an_unseen_level_that_decides_is_named(explain, X):
    explainer = explain(lambda X: X.city.isin(["Oslo", "Accra"]), X)
    domain = explainer.explain_row(X.iloc[0].to_dict() | {"city": "Accra"})
    assert domain.conditions == {"city": Levels(["Accra"])}


def test_a_model_that_refuses_made_up_rows_gets_the_best_real_rule(explain):
    X = normal(2000, 3)
    X["total"] = X.x0 + X.x1

    def strict(X):
        assert np.allclose(X.total, X.x0 + X.x1)
        return X.total > 0.5

    explainer = explain(strict, X)
    for domain in explainer.explain_rows(X[:30]):
        assert domain.precision_on == "real"
        assert domain.precision > 0.9 or not domain.meets_threshold
    with pytest.raises(AssertionError) as refusal:
        explainer.recourse(X.iloc[0], ["x0"])
    assert "dict of the ranges" in refusal.value.__notes__[-1]


@pytest.mark.parametrize("tolerance", [None, 5])
def test_a_regressors_prediction_stays_near_the_rows_own(X, fresh, tolerance):
    def price(X):
        return 100 * X.u + 30 * X.v + 20 * X.flag

    explainer = DomainExplainer(price, random_state=0).fit(X)
    domains = explainer.explain_rows(X[:25], tolerance=tolerance)
    for own, domain in zip(price(X[:25]), domains, strict=True):
        low, high = domain.band
        assert low < own < high
        assert max(own - low, high - own) <= (tolerance or price(X).std() / 2)
        assert price(moved_into(domain, fresh)).between(low, high).mean() > 0.92
        assert Domain.from_dict(domain.to_dict()) == domain


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_rows_in_bulk_share_rules_and_calls(explain, X, fresh, library):
    explainer = explain(mixed, X)
    explainer.estimator.batches.clear()
    domains = explainer.explain_rows(library(fresh))
    assert len(explainer.estimator.batches) < 100
    assert len(set(domains)) < 30
    labels = np.where(mixed(fresh), "yes", "no")
    assert [domain.target_class for domain in domains] == labels.tolist()
    for domain in set(domains):
        assert domain.contains(fresh)[[d is domain for d in domains]].all()
        assert np.mean(labels[domain.contains(fresh)] == domain.target_class) > 0.93


def test_workers_and_pickling_change_no_rule(explain, capsys):
    X = normal(1500, 5)
    explainer, rows = explain(rare, X), X[rare(X) > 0.2]
    expected = explainer.explain_rows(rows)
    again = pickle.loads(pickle.dumps(explainer)).set_params(n_jobs=2, verbose=1)
    with parallel_config("threading"):
        assert again.explain_rows(rows) == expected
    assert f"{len(rows)}/{len(rows)}" in capsys.readouterr().err


def test_a_pickle_holds_no_column_that_the_model_ignores(explain, X):
    explainer = explain(mixed, X.assign(name=[f"person {i}." for i in range(len(X))]))
    explainer.estimator.batches.clear()
    assert b"person 7." not in pickle.dumps(explainer)


@pytest.mark.parametrize("change", [{}, {"u": 3.0, "city": "Accra"}, {"u": None}])
def test_a_plot_marks_the_row(explain, X, change):
    explainer, row = explain(mixed, X), X.iloc[0].to_dict() | change
    shown = {
        "domains": explainer.explain_row(row),
        "row": row,
        "features": ["u", "city"],
    }
    lines = DomainDisplay.from_explainer(explainer, **shown).ax_.lines
    assert [line.get_marker() for line in lines].count("D") == 2
    ax = DomainDisplay.from_explainer(explainer, kind="scatter", **shown).ax_
    ((x, y),) = ax.lines[0].get_xydata()
    assert ax.get_yticklabels()[round(y)].get_text() == row["city"]
    assert x == (row["u"] or ax.get_xticks()[-1])
    plt.close("all")


def test_a_column_that_matters_for_this_row_alone_is_found(explain, X):
    explainer = explain(lambda X: (X.u > 0.7) | (X["count"] > 5000), X)
    row = X.iloc[0].to_dict() | {"u": 0.2, "count": 6000}
    assert explainer.explain_row(row).conditions == {"count": Interval(6000, 6000)}
    (change,) = explainer.recourse(row, ["count"])
    assert change.target_class == "no"
    assert DomainDisplay.from_explainer(explainer, domains=change, row=row).artists_
    plt.close("all")


def test_a_value_beyond_the_data_claims_no_range_that_was_not_tried(X):
    explainer = DomainExplainer(lambda X: 100 * X.u + X.v, random_state=0).fit(X)
    domain = explainer.explain_row(X.iloc[0].to_dict() | {"u": 4.0})
    assert domain.conditions == {"u": Interval(4, 4)}


def test_a_handful_of_rows_assures_nothing(explain):
    X = normal(15, 3)
    with warnings.catch_warnings(action="ignore"):
        explainer = explain(lambda X: expit(X.sum(axis=1)), X)
    assert not any(domain.meets_threshold for domain in explainer.explain_rows(X))


def days(n):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(n, "D")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    ("write", "dtype", "more"),
    [
        (lambda n: n, "int64[pyarrow]", 0.5),
        (lambda n: n, "float16", 0.5),
        (days, "datetime64[s]", pd.Timedelta("500us")),
        (days, pd.ArrowDtype(pa.timestamp("s")), pd.Timedelta("500us")),
        (lambda n: days(n) - days(0), "timedelta64[s]", pd.Timedelta("500us")),
    ],
)
def test_a_row_is_not_cut_to_the_dtype_of_fit(explain, write, dtype, more, library):
    X = library(pd.DataFrame({"v": pd.Series(write(np.arange(200))).astype(dtype)}))
    explainer = explain(lambda X: X["v"].to_numpy() > write(100), X)
    assert explainer.explain_row({"v": write(100)}).target_class == "no"
    assert explainer.explain_row({"v": write(100) + more}).target_class == "yes"


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_finer_time_is_read_in_the_zone_of_fit(explain, library):
    times = (
        days(np.arange(240) / 240).round("min").tz_localize("Asia/Tokyo").as_unit("ms")
    )
    X = library(pd.DataFrame({"t": times}))
    explainer = explain(lambda X: np.array([t.hour < 12 for t in X["t"]]), X)
    row = {"t": pd.Timestamp("2023-12-31 20:00:00.0005", tz="UTC")}  # 5 in Tokyo
    domain = explainer.explain_row(row)
    assert (domain.target_class, domain.meets_threshold) == ("yes", True)
    assert domain.contains(pd.DataFrame([row]))[0]


def test_rows_in_other_dtypes_are_read_as_in_fit(explain, X):
    X = X.astype({"city": "category"})
    explainer = explain(
        lambda X: (X.city.cat.codes < 2) & X.flag.fillna(True).to_numpy(bool), X
    )
    rows = X[:20].astype({"flag": "boolean"})
    rows.loc[0, "flag"] = pd.NA
    expected = explainer.explain_rows(rows)
    assert all(domain.meets_threshold for domain in expected)
    assert {batch.flag.dtype.kind for batch in explainer.estimator.batches} == {"b"}
    backwards = X.city.cat.reorder_categories(X.city.cat.categories[::-1])
    assert explainer.explain_row(
        X.assign(city=backwards)[1:2]
    ) == explainer.explain_row(X[1:2])


@pytest.mark.parametrize(
    ("usual", "other"), [(0, 1), (False, True), ("UK", "FR"), (np.nan, 5.0)]
)
def test_a_column_that_never_varied_can_be_the_reason(explain, usual, other):
    X = normal(2000, 2).assign(veto=usual, same=1.0, empty=np.nan)
    explainer = explain(lambda X: (X.x0 > 0) & (X.veto != other), X)
    rows = X[:20].assign(x0=np.linspace(0.01, 2, 20), veto=other, same=2.0)
    for domain in explainer.explain_row(rows[:1]), *explainer.explain_rows(rows):
        assert list(domain.conditions) == ["veto"]
        assert domain.meets_threshold
        assert domain.contains(rows).all()
    assert list(explainer.explain_row(X[:1].assign(empty="a")).conditions) == ["x0"]


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_exception_still_gives_the_common_class_a_reason(explain, seed):
    levels = np.random.default_rng(seed).choice([f"L{i}" for i in range(50)], 2000)
    X = normal(2000, 2).assign(shop=levels)
    row = {"x0": -1.0, "x1": -1.0, "shop": "L1"}
    domain = explain(lambda X: X.shop == "L7", X).explain_row(row)
    assert domain.conditions == {"shop": Levels(["L7"], exclude=True)}
    both = explain(lambda X: (X.x0 > 1.3) & (X.x1 > 1.3), X, random_state=seed)
    assert set(both.explain_row(row).conditions) in ({"x0"}, {"x1"})


def test_a_row_without_a_score_is_refused():
    class Careless(DummyClassifier):
        def predict_proba(self, X):
            return np.column_stack([expit(X.x0), expit(-X.x0)])

    X = normal(300, 2)
    explainer = DomainExplainer(Careless().fit(X, X.x0 > 0), random_state=0).fit(X)
    with pytest.raises(ValueError, match="NaN or infinity for the row"):
        explainer.explain_row({"x0": np.nan, "x1": 0.0})


def test_a_model_of_one_class_is_refused():
    X = normal(100, 2)
    explainer = DomainExplainer(DummyClassifier().fit(X, ["a"] * 100))
    with pytest.warns(UserWarning, match="constant"):
        explainer.fit(X)
    with pytest.raises(ValueError, match="classes must be two or more"):
        explainer.explain_row(X[:1])


def test_numbered_columns_in_another_order_are_refused(explain):
    X = pd.DataFrame(normal(300, 2).to_numpy())
    with pytest.raises(ValueError, match="in another order"):
        explain(lambda X: X[0] > 0, X).explain_rows(X[[1, 0]])


def test_a_band_of_a_thirtieth_of_the_spread_is_kept(X):
    def price(X):
        return 100 * X.u + 30 * X.v

    explainer = DomainExplainer(price, random_state=0).fit(X)
    rng = np.random.default_rng(0)
    for domain in explainer.explain_rows(X[:25], tolerance=1):
        inside = pd.DataFrame(
            {
                name: rng.uniform(side.low or 0, side.high or 1, 2000)
                for name, side in domain.conditions.items()
            }
        )
        assert domain.meets_threshold
        assert price(inside).between(*domain.band).mean() > 0.9
