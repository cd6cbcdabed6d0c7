"""The kernels of the search, against sums and maxima taken by brute force."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skhv.domains._search.binning import BinnedRows, RankedColumn
from skhv.domains._search.climbing import BOUND_COST, Limits
from skhv.domains._search.multistart import Objective, Search

seeds = st.integers(0, 2**31)


def search_of(columns, values, min_size=1.0, max_levels=9):
    ones = np.ones(len(values))
    limits = Limits(3, max_levels, 0.0, 0.0, min_size, 0.0)
    rows = np.arange(len(values), dtype=np.uint32)
    sums = np.column_stack([ones, values, ones, ones])
    return Search(BinnedRows.coarse(columns), sums, rows, limits)


def column(rng, n_rows, ordered, anchor=None):
    """Six values, and missing ones."""
    return RankedColumn(rng.permutation(n_rows) % 7, ordered, np.zeros(6, bool), anchor)


@given(seeds, st.booleans(), st.sampled_from([None, 0, 3, 6]), st.integers(1, 6))
def test_one_condition_is_the_best_there_is(seed, ordered, anchor, max_levels):
    rng = np.random.default_rng(seed)
    only = column(rng, 70, ordered, None if anchor is None else (anchor, anchor))
    values = rng.normal(size=7)[only.ranks] + rng.normal(size=70)
    search = search_of([only], values, max_levels=max_levels)
    inside = search.climb(search.bins.everything(), Objective(1.0)).contains()

    if ordered:
        sets = [set(range(low, high)) for low in range(7) for high in range(low, 7)]
    else:
        named = [
            set(c) for k in range(max_levels + 1) for c in combinations(range(6), k)
        ]
        sets = named + [set(range(6)) - levels for levels in named]
    allowed = [ranks | gap for ranks, gap in product(sets, [set(), {6}])]
    allowed = [ranks for ranks in allowed if ranks and anchor in (None, *ranks)]
    best = max(values[np.isin(only.ranks, list(ranks))].sum() for ranks in allowed)
    assert set(only.ranks[inside]) in allowed
    assert values[inside].sum() >= best - 2 * BOUND_COST * abs(best) - 1e-5


@given(seeds, st.integers(1, 60))
def test_an_interval_is_the_best_of_those_that_are_large_enough(seed, min_size):
    rng = np.random.default_rng(seed)
    ranks = rng.permutation(90) % 15
    values = rng.normal(-1, 1, 15)[ranks]
    search = search_of(
        [RankedColumn(ranks, True, np.zeros(15, bool))], values, min_size
    )
    inside = search.climb(search.bins.everything(), Objective(1.0)).contains()
    runs = [
        (ranks >= low) & (ranks <= high) for low in range(15) for high in range(low, 15)
    ]
    best = max(values[run].sum() for run in runs if run.sum() >= min_size)
    assert inside.sum() >= min_size
    assert values[inside].sum() >= best - 2 * BOUND_COST * abs(best) - 1e-5


@given(seeds)
def test_figures_stay_exact_from_climb_to_climb(seed):
    rng = np.random.default_rng(seed)
    columns = [column(rng, 300, ordered) for ordered in (True, False, True, True)]
    values = sum(rng.normal(size=7)[c.ranks] for c in columns)
    search = search_of(columns, values - values.mean(), min_size=5.0)
    best = search.improve(search.climb(search.bins.everything()))
    for box in [
        best,
        *search.curve(best),
        search.widest([best], best.mean),
        search.finish(best),
    ]:
        inside = box.contains()
        assert box.coverage == pytest.approx(inside.sum())
        assert box.mean == pytest.approx(values[inside].mean() - values.mean())
        assert len(box.bins.restricted(box.mask)) <= 3
        assert inside.sum() >= 5
