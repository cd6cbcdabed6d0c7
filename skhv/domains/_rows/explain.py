"""The rule for each of a few rows: on real rows if it can be, else on moved ones."""

from dataclasses import replace

import numpy as np

from skhv._data.table import Table
from skhv._typing import Indices
from skhv.domains._rows.moved import Moved, MovedSearch
from skhv.domains._rows.question import Row, RowQuestion
from skhv.domains._rows.real import real_rule, suits_gaps
from skhv.domains._rows.relevance import Prober
from skhv.domains._rows.variants import Request, Search, Variants
from skhv.domains._rules.conditions import without
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind


def explain_each(
    question: RowQuestion, table: Table, keys: Indices, seeks_real: bool = True
) -> list[Domain]:
    """Search for each row's own rule, with the model's calls shared among them."""
    state = question.state
    columns, variants = state.read_rows(table), Variants(state.pool.mixer, table)
    reads = Prober.of(question).reads(variants, keys)
    novel = {
        name: state.pool.source(name).is_novel(column)
        for name, column in columns.items()
    }
    searches = []
    for i, key in enumerate(keys.tolist()):
        read = [name for name in columns if reads[i, state.pool.mixer.block_of[name]]]
        values = {name: column.item(i) for name, column in columns.items()}
        row = Row(key, values, read, [name for name in read if novel[name][i]])
        searches.append(_explain(question, row, int(variants.own[i]), seeks_real))
    return variants.run(searches)


def _explain(
    question: RowQuestion, row: Row, donor: int, seeks_real: bool
) -> Search[Domain]:
    gaps = [name for name in row.read if row.values[name] is None]
    domain = real_rule(question, row) if seeks_real and not row.novel else None
    if domain is None or not suits_gaps(question, domain, row.key, gaps):
        moved = yield from _search_moved(question, row, donor)
        if moved is None:  # the model refuses made-up rows
            # If it cannot score the row itself, this raises.
            n_blocks = len(question.state.pool.mixer.blocks)
            yield Request(question.model.predict_scores, np.full((n_blocks, 1), donor))
            domain = real_rule(question, row, or_best=True)
            assert domain is not None
            suits = not row.novel and suits_gaps(question, domain, row.key, gaps)
            domain = replace(domain, meets_threshold=domain.meets_threshold and suits)
        else:
            domain = _moved_domain(question, moved, row.key)
    return replace(
        domain,
        coverage=question.state.coverage(domain.conditions),
        is_weighted=question.state.is_weighted,
        kind=DomainKind.LOCAL,
        **question.target.fields(row.key),
    )


def _search_moved(question: RowQuestion, row: Row, donor: int) -> Search[Moved | None]:
    """Return the better of the rules with and without date parts and words.

    They change together with their column, so their effects can hide the column's own.
    """
    state = question.state
    base_names = [name for name in row.read if name in state.features.base_features]
    results = []
    for names in dict.fromkeys([tuple(base_names), tuple(row.read)]):
        novel = [name for name in row.novel if name in names]
        variant = row._replace(read=list(names), novel=novel)
        if names or not row.read:
            results.append((yield from MovedSearch(question, variant, donor).run()))
    found = [moved for moved in results if moved is not None]
    if len(holding := [moved for moved in found if moved.holds]) > 1:
        return max(holding, key=lambda moved: state.coverage(moved.rule))
    return max(holding or found, key=lambda moved: moved.precision.mean, default=None)


def _moved_domain(question: RowQuestion, moved: Moved, key: int) -> Domain:
    rule, mean, state = moved.rule, moved.mean, question.state
    return Domain(
        rule,
        mean=mean and mean.mean,
        mean_interval=mean and (mean.low, mean.high),
        overall_mean=state.rows.compute_mean(question.target.column(key)),
        precision=moved.precision.mean,
        precision_on="moved",
        meets_threshold=moved.holds,
        contributions={
            name: (other, state.coverage(without(rule, name)))
            for name, other in moved.means_without.items()
        },
        **state.features.get_domain_fields(rule),
    )
