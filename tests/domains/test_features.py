"""Rules on date parts, on words and on parsed text."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from skhv import (
    Domain,
    DomainDisplay,
    DomainExplainer,
    Interval,
    Levels,
    RuleListClassifier,
)
from skhv._data.column import Column
from skhv.domains._statistics.screening import screen_words

VOCABULARY = ["engine", "engines", *(f"word{index}" for index in range(98))]


def make_incidents(row_count=2000, seed=0):
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.integers(800 * 86_400, size=row_count), "s")
    sentences = [" ".join(words) for words in rng.choice(VOCABULARY, (row_count, 9))]
    return pd.DataFrame(
        {
            "cost": rng.lognormal(6, 1, row_count).round(2),
            "at": pd.Timestamp("2023-01-01", tz="Europe/Oslo") + seconds,
            "remarks": pd.Series(sentences).str.capitalize(),
        }
    ).mask(rng.random((row_count, 3)) < [0, 0, 0.1])


def has_engine(X):
    return X.remarks.str.contains(r"\bengine\b", case=False).fillna(False).astype(bool)


PLANTED_RULES = {
    "hour(at) >= 20": lambda X: X["at"].dt.hour >= 20,
    "(hour(at) >= 22 or hour(at) <= 3)": lambda X: ~X["at"].dt.hour.between(4, 21),
    "weekday(at) in {Mon, Fri}": lambda X: X["at"].dt.day_of_week.isin([0, 4]),
    "day(at) <= 3": lambda X: X["at"].dt.day <= 3,
    "month(at) = 12": lambda X: X["at"].dt.month == 12,
    "at >= 2024-10-01 UTC": lambda X: X["at"] >= "2024-10-01 00:00Z",
    'remarks contains "engine"': has_engine,
    "remarks is missing": lambda X: X.remarks.isna(),
}


@pytest.fixture(scope="module")
def incidents():
    return make_incidents()


def get_rule_text(domain):
    return str(domain).splitlines()[0]


@pytest.mark.parametrize("text", PLANTED_RULES)
def test_planted_rule_is_found_for_model_labels_and_list(explain, incidents, text):
    is_inside = PLANTED_RULES[text]
    fresh = make_incidents(seed=1)
    domains = [
        explain(is_inside, incidents).domains_[0],
        DomainExplainer(random_state=0)
        .fit(incidents, is_inside(incidents))
        .domains_[0],
    ]
    for domain in domains:
        assert get_rule_text(domain) == text
        assert (domain.contains(fresh) == is_inside(fresh)).all()
    rules = RuleListClassifier(random_state=0).fit(incidents, is_inside(incidents))
    assert len(rules.rules_) == 1
    assert pickle.loads(pickle.dumps(rules)).score(fresh, is_inside(fresh)) == 1


@pytest.mark.parametrize("text", PLANTED_RULES)
def test_local_rule_holds_on_fresh_rows(explain, incidents, text):
    def is_flagged(X):
        return PLANTED_RULES[text](X) & (X.cost > 800)

    explainer = explain(is_flagged, incidents)
    fresh = make_incidents(20_000, seed=1)
    rows = fresh[is_flagged(fresh)][:3]
    for index, domain in enumerate(explainer.explain_rows(rows)):
        inside = domain.contains(fresh)
        assert domain.meets_threshold
        assert domain.contains(rows)[index]
        assert is_flagged(fresh)[inside].mean() > 0.9
        assert inside.sum() > 0.2 * is_flagged(fresh).sum()


def test_absent_word_is_found(explain, incidents):
    domain = explain(has_engine, incidents, goal="low").domains_[0]
    assert get_rule_text(domain) == 'remarks does not contain "engine"'


@pytest.mark.parametrize("rate", [0.5, 0.02])
@pytest.mark.parametrize("copies", [1, 5])
def test_screening_seldom_passes_word_on_noise(incidents, rate, copies):
    column = Column.from_objects(incidents.remarks.repeat(copies).array, infer=False)
    group_ids = np.arange(2000).repeat(copies)
    draws = np.random.default_rng(1).random((40, 2000, 1)) < rate
    weights = np.ones(len(group_ids))
    found = [
        screen_words(column, 1.0 * y[group_ids], weights, group_ids, 0.05)
        for y in draws
    ]
    assert sum(map(bool, found)) <= 2


@pytest.mark.parametrize("measure", ["data", "uniform", "kde"])
@pytest.mark.parametrize(
    ("constraints", "text"),
    [
        ({"hour(at)": (9, 17)}, "9 <= hour(at) <= 17"),
        ({"weekday(at)": ("Fri", "Sun")}, "weekday(at) in {Fri, Sat, Sun}"),
        ({"remarks": "Engine"}, 'remarks contains "engine"'),
        ({'remarks contains "word1"': False}, 'remarks does not contain "word1"'),
    ],
)
def test_constraint_on_derived_feature(explain, incidents, constraints, text, measure):
    explainer = explain(
        lambda X: X.cost > 500, incidents, constraints=constraints, measure=measure
    )
    assert get_rule_text(explainer.domains_[0]).startswith(f"{text} and cost >")


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"remarks": ["engine", "word1"]}, "'remarks' must be one word"),
        ({"at": ("01/02/2023", None)}, "'at' must be a time, or ISO 8601 text"),
    ],
)
def test_ambiguous_constraint_is_error(incidents, constraints, message):
    with pytest.raises(ValueError, match=message):
        DomainExplainer(constraints=constraints).fit(incidents, has_engine(incidents))


def test_unknown_weekday_is_error():
    with pytest.raises(ValueError, match=r"must be among \['Mon'.*'Saturday'"):
        Domain({"weekday(at)": Levels(["Saturday"])})


def test_uniform_measure_gives_model_text_that_it_can_parse(explain, incidents):
    def is_costly(X):
        return X.cost.str.replace(",", "").astype(float) > 2000

    X = incidents.assign(cost=incidents.cost.map("{:,.2f}".format))
    domain = explain(is_costly, X, measure="uniform").domains_[0]
    expected = explain(lambda X: X.cost > 2000, incidents, measure="uniform").domains_[
        0
    ]
    assert domain.conditions == expected.conditions
    assert domain.overall_mean == pytest.approx(expected.overall_mean, abs=0.01)


def test_times_with_own_offsets_are_explained_with_synthetic_rows(incidents, scorer):
    X = incidents[:300].assign(at=incidents["at"][:300].map(pd.Timestamp.isoformat))
    model = scorer(lambda X: (X["at"].str[11:13] >= "20") & (X.cost > 200))
    rules = RuleListClassifier(model, random_state=0).fit(X)
    assert rules.score(X) > 0.99


def test_features_can_name_one_date_part(explain, incidents):
    def is_flagged(X):
        return (X["at"].dt.hour >= 20) & (X["at"].dt.day_of_week >= 5)

    explainer = explain(is_flagged, incidents, features=["hour(at)"])
    assert get_rule_text(explainer.domains_[0]) == "hour(at) >= 20"
    with pytest.raises(ValueError, match=r"column of 'hour\(cost\)' must be .*time"):
        explain(is_flagged, incidents, features=["hour(cost)"])


def test_written_rule_is_evaluated_and_drawn(incidents):
    y = (incidents["at"].dt.hour >= 20) | has_engine(incidents)
    explainer = DomainExplainer(random_state=0).fit(incidents, y)
    written = Domain(
        {"hour(at)": Interval(21), 'remarks contains "word7"': Levels([True])}
    )
    assert explainer.evaluate(incidents, y, domains=written)["mean"].tolist() == [1]
    ax = DomainDisplay.from_explainer(explainer, incidents, y, domains=written).ax_
    labels = [label.get_text().replace("\n", " ") for label in ax.get_yticklabels()]
    assert labels == list(written.conditions)


def test_pages_label_features_and_show_no_text_value(incidents):
    y = has_engine(incidents) | incidents.remarks.isna() | (incidents["at"].dt.hour < 2)
    for estimator in (
        DomainExplainer(random_state=0),
        RuleListClassifier(random_state=0),
    ):
        estimator.fit(incidents, y)
        page = estimator.to_html(incidents, y, labels={"at": "Time", "remarks": "Note"})
        for text in "hour(Time)", "Note contains", "Note is missing":
            assert text in page
        assert incidents.remarks[1].encode() not in pickle.dumps(estimator)


def test_recourse_never_offers_text_and_refuses_date_part(explain, incidents):
    explainer = explain(lambda X: has_engine(X) & (X.cost > 300), incidents)
    row = incidents[has_engine(incidents) & (incidents.cost > 300)].iloc[0]
    changes = explainer.recourse(row, ["remarks", "cost"])
    assert [list(change.conditions) for change in changes] == [["cost"]]
    with pytest.raises(ValueError, match=r"changes whole columns. Name 'at'"):
        explainer.recourse(row, ["hour(at)"])


@pytest.mark.filterwarnings("ignore:The column 'name' is read as an identifier")
@pytest.mark.parametrize("extra_name", [None, "Unknown"])
def test_names_that_recur_by_chance_are_never_listed(extra_name):
    rng = np.random.default_rng(0)
    names = [f"Given{a} Family{b}" for a, b in rng.integers(30, size=(2000, 2))]
    X = pd.DataFrame({"name": names, "x": rng.random(2000)})
    X.loc[:99, "name"] = extra_name
    y = rng.random(2000) < np.where(X.x > 0.7, 0.6, 0.2)
    forest = RandomForestClassifier(20, random_state=0)
    model = make_pipeline(OrdinalEncoder(encoded_missing_value=-1), forest).fit(X, y)
    explainer = DomainExplainer(model, random_state=0).fit(X)
    rules = RuleListClassifier(model, random_state=0).fit(X)
    assert "x" in explainer.domains_[0].conditions
    for domain in [*explainer.domains_, *explainer.tradeoff_, *rules.rules_]:
        assert "Given" not in str(domain)


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        ([-8], "months = -8"),
        ([-8, -7], "-10 <= months <= -4"),
        ([-1e10], "months = -10000000000"),
    ],
)
def test_bound_stays_near_values_beside_sentinel(explain, inside, text):
    months = np.resize([-1e10, -8, -7, *range(90), -1e10, -8, -7], 3000)
    explainer = explain(
        lambda X: X.months.isin(inside), pd.DataFrame({"months": months})
    )
    assert get_rule_text(explainer.domains_[0]) == text
