import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skhv.domains._statistics.blocks import assign_blocks
from skhv.domains._statistics.half_sampling import Resampling, draw_half_samples
from skhv.domains._statistics.intervals import MeanEstimator
from skhv.domains._statistics.significance import (
    compute_split_p_value,
    differ_significantly,
)


def independent(values):
    return MeanEstimator(values, np.ones(len(values)), np.arange(len(values)))


@pytest.mark.parametrize("successes", [0, 3, 100, 200])
def test_a_rate_is_between_jeffreys_and_clopper_pearson(successes):
    estimate = independent(np.arange(200) < successes).estimate(np.ones(200, bool))
    low, high = stats.beta(successes + 0.5, 200.5 - successes).interval(0.95)
    exact = stats.binomtest(successes, 200).proportion_ci()
    assert exact.low - 1e-3 <= estimate.low <= low + 1e-3
    assert high - 1e-3 <= estimate.high <= exact.high + 1e-3


def test_many_values_have_the_t_interval():
    values = np.random.default_rng(0).normal(50, 7, 5000)
    estimate = independent(values).estimate(np.ones(5000, bool))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=5e-3)


def test_the_error_of_groups_is_that_of_their_means():
    means = np.random.default_rng(0).random(400)
    estimator = MeanEstimator(means.repeat(7), np.ones(2800), np.arange(400).repeat(7))
    error = estimator.estimate(np.ones(2800, bool)).error
    assert error == pytest.approx(stats.sem(means), rel=0.01)


@given(
    st.lists(
        st.tuples(
            st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.integers(0, 5), st.booleans()
        ),
        min_size=1,
        max_size=12,
    ),
    st.floats(-1e7, 1e7),
)
def test_every_figure_is_in_order_and_in_range(rows, optimism):
    values, weights, groups, inside = map(np.array, zip(*rows, strict=True))
    estimate = MeanEstimator(values, weights, groups).estimate(inside, bias=optimism)
    assert (estimate is None) == (not inside.any())
    if estimate is not None:
        low, high = values.min() - 1e-6, values.max() + 1e-6
        assert (
            low
            <= estimate.low
            <= estimate.lower_bound
            <= estimate.mean
            <= estimate.high
            <= high
        )


def test_halves_keep_groups_whole_and_come_in_complements():
    groups = np.random.default_rng(0).integers(40, size=300)
    halves = draw_half_samples(groups, np.random.default_rng(0), 8)
    assert (halves.mean(axis=0) == 0.5).all()
    for half in halves:
        assert len(set(groups[half])) == 20
        assert not set(groups[half]) & set(groups[~half])


def test_split_p_value_of_one_half_matches_chi_squared_test():
    rng = np.random.default_rng(0)
    inside, searched = rng.random((2, 40_000)) < 0.5
    values = rng.random(40_000) < 0.3 + 0.02 * inside
    p_value = compute_split_p_value(
        values * 1.0,
        np.ones(40_000),
        np.arange(40_000),
        Resampling(searched[None], inside[None]),
    )
    table = stats.contingency.crosstab(inside[~searched], values[~searched]).count
    expected = stats.chi2_contingency(table, correction=False).pvalue / 2
    assert p_value == pytest.approx(expected, rel=0.05)


def test_differ_significantly_matches_z_test_at_one_percent():
    margin = stats.norm.ppf(0.995) * np.hypot(3, 4)
    for gap, expected in (margin * 0.99, False), (margin * 1.01, True):
        first = 0, *stats.norm(0, 3).interval(0.95)
        second = gap, *stats.norm(gap, 4).interval(0.95)
        assert differ_significantly(first, second) == expected
        assert differ_significantly(second, first) == expected


INDICES = np.arange(4000)
SERIES = {
    "independent": lambda rng: rng.normal(size=4000),
    "sorted labels": lambda rng: np.sort(rng.random(4000) < 0.3),
    "smooth trend": lambda rng: (INDICES / 2000) ** 2 + rng.normal(size=4000),
    "one segment": lambda rng: (
        rng.random(4000) < np.where(INDICES // 150 == 9, 0.9, 0.05)
    ),
    "entities": lambda rng: (rng.random(4000) < 0.3)[INDICES // 10],
    "day effects": lambda rng: rng.random(4000) < rng.beta(3, 7, 4000)[INDICES // 40],
}


@pytest.mark.parametrize("name", SERIES)
def test_assign_blocks_merges_only_dependent_rows(name):
    lengths = [
        np.bincount(assign_blocks(SERIES[name](rng), np.ones(4000), INDICES)).max()
        for rng in np.random.default_rng(0).spawn(40)
    ]
    if name in ("entities", "day effects"):
        assert np.quantile(lengths, 0.1) >= 60
    else:
        assert np.quantile(lengths, 0.85) == 1


@given(st.integers(0, 2**32 - 1), st.integers(1, 300), st.integers(1, 12))
def test_assign_blocks_keeps_groups_whole_and_in_order(seed, group_count, run_length):
    rng = np.random.default_rng(seed)
    group_ids = np.sort(rng.integers(group_count, size=400))
    values = rng.normal(size=400)[group_ids // run_length]
    blocks = assign_blocks(values, rng.integers(3, size=400) * 1.0, group_ids)
    assert (np.diff(blocks) >= 0).all()
    assert not np.diff(blocks)[np.diff(group_ids) == 0].any()
