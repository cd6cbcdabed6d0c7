"""All three estimators give the clean table's result on a table as exports write it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from torch import nn

from skhv import DomainExplainer, HypervolumeNetClassifier, RuleListClassifier


def make_payments(row_count, seed=0):
    rng = np.random.default_rng(seed)
    minutes = pd.to_timedelta(rng.integers(300 * 1440, size=row_count), "min")
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(6.5, 1, row_count).round(2),
            "paid_at": pd.Timestamp("2024-01-01") + minutes,
            "plan": rng.choice(["free", "team", "firm"], row_count),
        }
    )
    is_flagged = (X.amount > 1500) | ((X.paid_at.dt.hour < 9) & (X.plan == "free"))
    return X, np.where(is_flagged, "flagged", "passed")


def write_as_text(X):
    return X.assign(
        amount=X.amount.map("${:,.2f}".format),
        paid_at=X.paid_at.dt.strftime("%d/%m/%Y %H:%M"),
    )


def compute_outputs(estimator, X):
    methods = ["predict_proba", "apply", "transform"]
    return next(getattr(estimator, m)(X) for m in methods if hasattr(estimator, m))


X, Y = make_payments(600)
X_NEW, Y_NEW = make_payments(100, seed=1)


@pytest.fixture(
    scope="module",
    params=[
        HypervolumeNetClassifier(max_epochs=3, n_members=1, random_state=0),
        DomainExplainer(target_class="flagged", random_state=0),
        RuleListClassifier(n_rules=2, random_state=0),
    ],
    ids=["net", "explainer", "rule_list"],
)
def fitted(request):
    return clone(request.param).fit(X, Y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_text_gives_same_model(fitted, convert):
    expected = compute_outputs(fitted, X_NEW)
    assert np.ptp(expected, axis=0).all()
    on_text = clone(fitted).fit(convert(write_as_text(X)), Y)
    for estimator in fitted, on_text:
        for rows in X_NEW, write_as_text(X_NEW):
            outputs = compute_outputs(estimator, convert(rows))
            assert_allclose(outputs, expected, atol=1e-6)


def test_recased_and_padded_levels_give_same_outputs(fitted):
    respelled = X_NEW.assign(plan=X_NEW.plan.str.title() + " ")
    assert_array_equal(
        compute_outputs(fitted, respelled), compute_outputs(fitted, X_NEW)
    )


def test_recoded_levels_get_warning(fitted):
    with pytest.warns(UserWarning, match="'plan' that fit did not see, such as 'fi'"):
        compute_outputs(fitted, X_NEW.assign(plan=X_NEW.plan.str[:2]))


def test_recased_and_padded_labels_give_same_score(fitted):
    respelled = np.where(np.arange(100) % 2, np.char.upper(Y_NEW), Y_NEW + " ")
    assert fitted.score(X_NEW, respelled) == fitted.score(X_NEW, Y_NEW)


def test_two_spellings_of_label_in_fit_get_warning(fitted):
    labels = np.where(np.arange(600) % 2 & (Y == "passed"), "passed ", Y)
    with pytest.warns(UserWarning, match="y has labels.*'passed', 'passed '"):
        clone(fitted).fit(X, labels)


def test_dict_is_one_row(fitted):
    expected = compute_outputs(fitted, X_NEW)
    records = X_NEW[["plan", "paid_at", "amount"]].assign(other=1).to_dict("records")
    assert_allclose(compute_outputs(fitted, records), expected, atol=1e-6)
    for index in range(8):
        as_json = records[index] | {"paid_at": records[index]["paid_at"].isoformat()}
        for row in records[index], as_json, X_NEW.iloc[index]:
            assert_allclose(compute_outputs(fitted, row), expected[[index]], atol=1e-6)
    with pytest.raises(ValueError, match=r"lacks the columns \['paid_at'\]"):
        compute_outputs(fitted, {"amount": 1, "plan": "free"})
    with pytest.raises(ValueError, match=r"lacks the columns \['paid_at'\]"):
        compute_outputs(fitted, [records[0], {"amount": 1, "plan": "free"}])


def test_dict_is_one_row_for_module():
    frame = X[["amount"]].assign(other=1.0)
    net = HypervolumeNetClassifier(nn.Linear(2, 2), max_epochs=1).fit(frame, Y)
    row = {"other": 1, "amount": frame.amount[0]}
    assert_allclose(net.predict_proba(row), net.predict_proba(frame[:1]))


def test_rules_without_schema_warn_of_recased_levels():
    rules = RuleListClassifier(random_state=0).fit(X, X.plan == "free")
    recased = X_NEW.assign(plan=X_NEW.plan.str.upper())
    restored = RuleListClassifier.from_dict(rules.to_dict())
    for select_rows in restored.predict, rules.rules_[0].contains:
        with pytest.warns(UserWarning, match="'plan' has levels, such as 'FREE'"):
            select_rows(recased)


def test_label_that_model_lacks_gets_warning():
    model = RuleListClassifier(random_state=0).fit(X, Y)
    labels = np.where(np.arange(600) < 200, "flaged", Y)
    with pytest.warns(UserWarning, match="not among the model's classes.*'flaged'"):
        RuleListClassifier(model, random_state=0).fit(X, labels)


def test_net_reads_hours_in_zone_of_column():
    def make_rows(start):
        seconds = np.random.default_rng(0).integers(30 * 86_400, size=800)
        times = pd.Timestamp(start, tz="America/New_York") + pd.to_timedelta(
            seconds, "s"
        )
        return pd.DataFrame({"time": times}), (times.hour >= 9) & (times.hour < 12)

    net = HypervolumeNetClassifier(random_state=0, n_members=2, max_epochs=30)
    X_summer, y_summer = make_rows("2024-06-01")
    for convert in pd.DataFrame, lambda frame: frame.astype(str):
        X_winter, y_winter = make_rows("2024-01-01")
        net.fit(convert(X_winter), y_winter)
        assert net.predict(convert(X_summer))[y_summer].mean() > 0.9


def test_net_learns_words_of_free_text():
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{index}" for index in range(40)], (900, 8))
    frame = pd.DataFrame({"remarks": list(map(" ".join, words))})
    y = np.isin(words, ["word1", "word2"]).any(axis=1)
    net = HypervolumeNetClassifier(random_state=0, n_members=2, max_epochs=10)
    assert net.fit(frame[:600], y[:600]).score(frame[600:], y[600:]) > 0.95
    assert net.predict({"remarks": "A WORD2, word9, word8 and word7."}).tolist() == [
        True
    ]
    assert net.predict_proba({"remarks": None}).shape == (1, 2)
