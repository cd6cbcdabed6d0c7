"""Rules for many rows, most of which get a rule that was found for another."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from skhv._data.column import split_patterns
from skhv._data.table import Table
from skhv._typing import Indices, Mask
from skhv.domains._rows.explain import explain_each
from skhv.domains._rows.question import RowQuestion
from skhv.domains._rows.real import suits_gaps
from skhv.domains._rows.relevance import Prober
from skhv.domains._rows.variants import Variants
from skhv.domains._rules.domain import Domain

# Rounds start small, since the first rules serve the most rows. Neither their sizes nor
# those of the tasks depend on the number of workers, and so no result does.
_ROUND_ROWS, _TASK_ROWS = (2, 512), 128
# The rows that remain lie ever nearer to the model's boundary. Once fewer than this
# share of a round of this size get a rule on real rows, no more are sought.
_MIN_REAL_SHARE, _TELLING_ROWS = 0.25, 32


def explain_all(
    question: RowQuestion, table: Table, n_jobs: int | None, verbose: int
) -> list[Domain]:
    """Return a rule for each row."""
    keys = question.target.keys(table)
    first, copies = _distinct(table, keys)
    table, keys = table.take(first), keys[first]
    sharing, n_copies = _Sharing(question, table, keys), np.bincount(copies)
    domains: dict[int, Domain] = {}
    # In a random order, a round's rows are seldom near each other.
    waiting, size = np.random.default_rng(0).permutation(len(table)), _ROUND_ROWS[0]
    task_size, seeks_real = min(_TASK_ROWS, sharing.prober.batch_size), True
    bar = tqdm(total=len(copies), unit="row", disable=not verbose)
    with bar, Parallel(n_jobs) as parallel:
        while len(waiting):
            rows, waiting = np.split(waiting, [size])
            tasks = [rows[part] for part in gen_batches(len(rows), task_size)]
            found = parallel(
                delayed(explain_each)(
                    question, table.take(task), keys[task], seeks_real
                )
                for task in tasks
            )
            own = dict(zip(rows.tolist(), (d for ds in found for d in ds), strict=True))
            n_real = sum(domain.precision_on != "moved" for domain in own.values())
            seeks_real &= size < _TELLING_ROWS or n_real >= _MIN_REAL_SHARE * size
            done = own | sharing.served(own, waiting)
            domains |= done
            bar.update(int(n_copies[list(done)].sum()))
            waiting = waiting[~np.isin(waiting, list(done))]
            size = min(2 * size, _ROUND_ROWS[1])
    return [domains[row] for row in copies.tolist()]


def _distinct(table: Table, keys: Indices) -> tuple[Indices, Indices]:
    """Return one of each set of rows that are copies of each other."""
    first, pattern = split_patterns(np.zeros_like(keys), keys - keys.min())
    for index in range(len(table.names)):
        if len(first) < len(keys):
            first, pattern = split_patterns(
                pattern, table.column(index).compute_ranks()[1]
            )
    return first, pattern


class _Offer(NamedTuple):
    """A rule, the features that it names, and the rows that it may serve."""

    domain: Domain
    named: Mask
    rows: Indices


class _Sharing:
    """Keeps, by row and feature, what has been learnt of which the model reads."""

    def __init__(self, question: RowQuestion, table: Table, keys: Indices) -> None:
        state = question.state
        self._question, self._table, self._keys = question, table, keys
        self._columns, self.prober = state.read_rows(table), Prober.of(question)
        self._blocks = [state.pool.mixer.block_of[name] for name in self._columns]
        self._read = np.zeros((len(table), len(self._columns)), dtype=bool)
        self._is_complete = np.zeros(len(table), dtype=bool)
        self._novel = self._read.copy()
        for j, (name, column) in enumerate(self._columns.items()):
            self._novel[:, j] = state.pool.source(name).is_novel(column)

    def served(self, found: dict[int, Domain], rows: Indices) -> dict[int, Domain]:
        """Give each row the widest of some other rows' rules that could be its own."""
        rules = {
            d: int(self._keys[row]) for row, d in found.items() if d.meets_threshold
        }
        widest_first = sorted(rules, key=lambda domain: -(domain.coverage or 0))
        offers = [self._offer(domain, rules[domain], rows) for domain in widest_first]
        self._probe(offers)
        served: dict[int, Domain] = {}
        for domain, named, inside in reversed(offers):
            read = self._read[inside]
            is_lacking = np.where(named, ~read, read & self._novel[inside]).any(axis=1)
            served |= dict.fromkeys(inside[~is_lacking].tolist(), domain)
        return served

    def _offer(self, domain: Domain, key: int, rows: Indices) -> _Offer:
        """Offer a rule to the rows inside that are like those it was judged on."""
        rows = rows[self._keys[rows] == key]
        named = np.array([name in domain.conditions for name in self._columns], bool)
        for name, condition in domain.conditions.items():
            rows = rows[condition.mask(self._columns[name].take(rows), name)]
        if domain.precision_on != "moved":
            rows = rows[~self._novel[rows][:, named].any(axis=1)]
            for name in domain.conditions:
                gaps = self._columns[name].missing[rows]
                if gaps.any() and not suits_gaps(self._question, domain, key, [name]):
                    rows = rows[~gaps]
        return _Offer(domain, named, rows)

    def _probe(self, offers: list[_Offer]) -> None:
        """Probe the columns of each row's first offer, and all if any is not read."""
        asked, is_offered = np.zeros_like(self._read), np.zeros_like(self._is_complete)
        for _, named, rows in offers:
            asked[rows[~is_offered[rows]]], is_offered[rows] = named, True
        rows = np.flatnonzero(is_offered & ~self._is_complete)
        self._learn(rows, partial(self._reacts, asked))
        is_open = (asked[rows] & ~self._read[rows]) | self._novel[rows]
        rows = rows[is_open.any(axis=1)]
        self._learn(
            rows, lambda variants, rows: self.prober.reads(variants, self._keys[rows])
        )
        self._is_complete[rows] = True

    def _reacts(self, asked: Mask, variants: Variants, rows: Indices) -> Mask:
        by_block = np.zeros((len(rows), len(self.prober.used)), dtype=bool)
        for j, block in enumerate(self._blocks):
            by_block[:, block] |= asked[rows, j]
        return self.prober.reacts(variants, by_block)

    def _learn(self, rows: Indices, probe: Callable[[Variants, Indices], Mask]) -> None:
        size = self.prober.batch_size
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            variants = Variants(self._question.state.pool.mixer, self._table.take(part))
            self._read[part] |= probe(variants, part)[:, self._blocks]
