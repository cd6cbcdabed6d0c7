"""Rows that are not independent, with and without groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from skhv import DomainExplainer

PATIENT_IDS = np.arange(150).repeat(10)


def draw_visits(seed, older_rate=0.3):
    """Return visits whose label is random for each patient, given the age."""
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame(rng.normal(size=(150, 2)), columns=["age", "height"])
    y = rng.random(150) < np.where(patients.age > 0, older_rate, 0.3)
    X = patients.iloc[PATIENT_IDS].assign(pulse=rng.normal(size=1500))
    return X, y[PATIENT_IDS]


@pytest.mark.parametrize("groups", [None, PATIENT_IDS // 5], ids=["none", "nested"])
def test_patient_level_noise_gives_no_rule(groups):
    with warnings.catch_warnings(action="ignore"):
        results = [
            DomainExplainer(random_state=0).fit(*draw_visits(seed), groups=groups)
            for seed in range(15)
        ]
    assert sum(bool(explainer.domains_) for explainer in results) <= 1


def test_patient_level_noise_sorted_by_label_gives_no_rule():
    found_count = 0
    for X, y in map(draw_visits, range(15)):
        order = y.argsort(kind="stable")
        with warnings.catch_warnings(action="ignore"):
            explainer = DomainExplainer(random_state=0).fit(X.iloc[order], y[order])
        found_count += bool(explainer.domains_)
    assert found_count <= 1


def test_warning_names_groups_and_groups_state_independence():
    X, y = draw_visits(0)
    with pytest.warns(UserWarning, match="consecutive rows; pass groups"):
        DomainExplainer(random_state=0).fit(X, y)
    assert DomainExplainer(random_state=0).fit(X, y, groups=range(1500)).domains_


def test_interval_without_groups_has_the_width_of_the_patients():
    X, y = draw_visits(1, older_rate=0.85)
    explainer = DomainExplainer(n_domains=1, random_state=0).fit(X, y)
    blocks, patients, rows = (
        explainer.evaluate(X, y, groups=groups).eval("mean_high - mean_low")[0]
        for groups in (None, PATIENT_IDS, range(1500))
    )
    assert blocks == pytest.approx(patients, rel=0.3)
    assert blocks > 2 * rows


def test_cross_fitting_keeps_a_patient_in_one_fold():
    X, y = draw_visits(2)
    forest = RandomForestClassifier(10, random_state=0)
    explainer = DomainExplainer(forest, output="error", threshold=0, random_state=0)
    with pytest.warns(UserWarning, match="already meet"):
        explainer.fit(X, y)
    assert explainer.domains_[0].mean > 0.25  # with random folds it is under 0.05


@pytest.mark.parametrize("key", ["y", "day"])
def test_sorted_table_gives_the_rule_of_the_shuffled_one(key):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": rng.integers(50, size=5000), "u": rng.random(5000)})
    frame["y"] = rng.random(5000) < np.where(frame.day == 20, 0.7, 0.05)
    shuffled, ordered = (
        DomainExplainer(random_state=0).fit(rows[["day", "u"]], rows.y).domains_[0]
        for rows in (frame, frame.sort_values(key, kind="stable"))
    )
    assert ordered.conditions == shuffled.conditions
    assert ordered.mean_interval == pytest.approx(shuffled.mean_interval, abs=0.02)
