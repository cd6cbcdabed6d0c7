"""The widest box around a row that holds on the real rows."""

from dataclasses import replace

import numpy as np

from skhv._typing import Name
from skhv.domains._goal import Goal
from skhv.domains._reporting import Reporter
from skhv.domains._rows.question import Row, RowQuestion
from skhv.domains._rules.domain import Domain
from skhv.domains._selection.search_space import MIN_ROWS, SearchSpace
from skhv.domains._selection.select import Selector, choose

# What a bound must add to the coverage. Rules at 0.02 overfit: they have one condition
# more, and fewer are assured. From 0.07 to here, they cover about the same.
_BOUND_COST = 0.15


def real_rule(
    question: RowQuestion, row: Row, *, or_best: bool = False
) -> Domain | None:
    """Return a rule that holds, if there is one."""
    state, contrast = question.state, question.contrast(row.key)
    rows, need = state.few_rows, contrast.need
    axes = [a.anchored(row.values[n]) for n, a in state.axes.items() if n in row.read]
    least = "auto" if or_best else need.min_rows
    space = SearchSpace(
        rows,
        float(rows.real_weights.sum()),
        list(filter(None, axes)),
        state.features.features,
        replace(
            state.settings,
            goal=Goal("high"),
            min_mean=None,
            min_coverage=least,
            bound_cost=_BOUND_COST,
        ),
        row.values,
    )
    # This search is for one row of many, so it has a single pair of halves.
    space.draw_halves(np.random.default_rng(0), pair_count=1)
    everything = np.ones(len(rows), dtype=bool)
    selector = Selector(space, space.create_target(contrast.alike), everything)
    options = (
        selector.near(need.precision, roughly=True) if selector.can_search() else []
    )
    good = [c for c in options if need.is_met(c.whole)]
    if not (good or or_best):
        return None
    if not good and selector.can_search():
        options += selector.curve()
    box = choose(space, good or [*options, selector.everything()], need.precision)
    reporter = Reporter(
        rows,
        space,
        state.features,
        {},
        question.target.column(row.key),
        contrast.keeps,
    )
    holds = bool(good) or bool(contrast.keeps.all())
    return replace(reporter.domain(box), meets_threshold=holds)


def suits_gaps(
    question: RowQuestion, domain: Domain, key: int, gaps: list[Name]
) -> bool:
    """Tell whether a rule holds on real rows that lack the values that a row lacks."""
    rows, keeps = question.state.few_rows, question.contrast(key).keeps
    for name in domain.conditions.keys() & gaps:
        inside = rows.select(domain.conditions) & rows.columns[name].missing
        is_known = (inside & rows.is_real).sum() >= MIN_ROWS
        if not is_known or keeps[inside].mean() < question.precision:
            return False
    return True
