"""A range is trusted between its few values only where the model is smooth."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skhv import Domain, DomainExplainer
from skhv.domains._rows.roughness import roughness

pytestmark = pytest.mark.filterwarnings("ignore:No box of the permitted size")

START = pd.Timestamp("2024-01-01")


def events(n, seed):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(0, 365 * 86_400, n)
    return pd.DataFrame({"x": rng.normal(size=n), "t": seconds})


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    ("write", "hour"),
    [
        (lambda t: START + pd.to_timedelta(t, "s"), lambda t: t.dt.hour),
        (lambda t: t, lambda t: t // 3600),
        (lambda t: t / 3600, np.floor),
    ],
    ids=["times", "integers", "floats"],
)
def test_a_narrow_range_is_not_overstated(explain, write, hour, copies):
    def is_due(X):
        return hour(X.t) % 4 == 0

    X, fresh = events(300, 0), events(100_000, 1)
    X.t, fresh.t = write(X.t), write(fresh.t)
    explainer, rows = explain(is_due, pd.concat([X] * copies)), pd.concat([X, fresh])
    n_assured = 0
    for i in range(280, 320):  # rows from fit, and new ones
        domain = explainer.explain_row(row := rows.iloc[[i]])
        times = Domain({n: c for n, c in domain.conditions.items() if n != "x"})
        truth = np.mean(is_due(rows[times.contains(rows)]) == is_due(row).item())
        assert truth > (0.95 if domain.meets_threshold else domain.precision - 0.2)
        n_assured += domain.meets_threshold
    assert n_assured >= 20


def test_a_narrow_range_stays_a_range_where_the_model_is_smooth(explain):
    X = events(100, 0)
    domain = explain(lambda X: X.x.between(0.5, 1), X).explain_row({"x": 0.7, "t": 0})
    assert (domain.precision_on, domain.meets_threshold) == ("moved", True)
    assert domain.coverage > 0.8 * X.x.between(0.5, 1).mean()


def test_whole_numbers_with_none_between_them_stay_a_range():
    X = pd.DataFrame({"age": np.arange(120) % 60})
    ages = [2, 5, 9, 30, 31, 32, 40, 50]
    explainer = DomainExplainer(lambda X: X.age.isin(ages) * 1.0, random_state=0)
    domain = explainer.fit(X).explain_row({"age": 31})
    assert set(X.age[domain.contains(X)]) == {30, 31, 32}


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5, 0.9])
def test_roughness_is_the_share_that_fails_at_random(share):
    keeps = np.random.default_rng(0).random((100, 1000)) > share
    assert roughness(keeps) == pytest.approx(share, rel=0.05)


@given(st.lists(st.integers(2, 9), min_size=1), st.booleans())
def test_steps_and_bands_are_not_rough(widths, first):
    keeps = np.repeat(np.arange(len(widths)) % 2 == first, widths)
    assert roughness(keeps[None]) == 0


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("first_hour", [0, 6])
def test_a_range_of_times_is_tried_at_other_hours(explain, library, zone, first_hour):
    t = START + pd.to_timedelta(events(500, 0).t, "s")
    # The few latest rows are all by day, so they cannot show what the night does.
    t = t[(t < "2024-12-22") | (t.dt.hour >= 6)].dt.tz_localize(zone)

    def is_due(X):
        t = X.t if library is pd else X["t"].to_pandas()
        return ((t >= "2024-12-22") & (t.dt.hour >= first_hour)).to_numpy()

    X = library.DataFrame(t.to_frame())
    row = library.DataFrame(t.nlargest(5).tail(1).to_frame())
    domain = explain(is_due, X).explain_row(row)
    assert domain.meets_threshold
    minutes = pd.date_range(START, "2024-12-31", freq="7min", tz=zone)
    grid = library.DataFrame(pd.concat([t, minutes.to_series()]).to_frame("t"))
    assert is_due(grid)[domain.contains(grid)].mean() > 0.95
    assert first_hour > 0 or domain.contains(X).sum() > 1
