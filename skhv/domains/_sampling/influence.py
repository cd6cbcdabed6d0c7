"""Which features the model really uses, found by changing one at a time."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from skhv._data.column import Column
from skhv._typing import Floats, Indices, Name
from skhv.domains._metrics.metric import Metric
from skhv.domains._rules.conditions import select
from skhv.domains._sampling.mixing import Mixer, as_flag
from skhv.domains._statistics.intervals import winsorize

# Of a wider table, only the features that a screening ranks first are probed.
MAX_FEATURES = 64
_SCREENED_ROWS, _SCREENED_BINS = 2048, 8
# A change below this share of the output's range is rounding in the model.
_ROUNDING = 1e-5
# The fewer the features, the more rows each is probed in, to reach small segments.
_EXTREME_ROWS, _SPREAD_ROWS, _PROBES = 8, (24, 256), 2048
_MAX_CLASSES = 24
# A feature that matters in one row of 500 is then found 98 times in 100.
_GROUP_TEST_ROWS, _GROUP_TEST_ROUNDS = 2048, 3
_MAX_GROUP_TEST_VALUES = 2**21

# What a copy of the base rows tests, and its block: a feature, or ``None`` for the
# pattern in which an undeclared one-hot block has nothing set.
Probe = tuple[Name | None, int]


class Influence(NamedTuple):
    """The base features that the model uses, the strongest first.

    ``tied`` are those among them that it refused to see changed on their own. Of
    the other features, only those that were probed are known to be ``ignored``.
    """

    features: list[Name]
    tied: list[Name]
    ignored: list[Name]


def find_influence(
    metric: Metric, mixer: Mixer, values: Floats, rng: np.random.Generator
) -> Influence:
    """Probe the model around some of the mixer's rows, whose values are given."""
    eligible = select(mixer.space.constraints, mixer.columns, len(values))
    targets = values[:, metric.target_indices]
    space = mixer.space
    n_spread = int(np.clip(_PROBES // len(space.base_features), *_SPREAD_ROWS))
    base = _base_rows(targets, np.arange(len(values)), n_spread)
    if eligible.any() and not eligible.all():
        within = _base_rows(targets, np.flatnonzero(eligible), n_spread)
        base = np.concatenate([base, within])
    names = [name for name in space.base_features if not mixer.columns[name].opaque]
    if len(names) > MAX_FEATURES:
        ranked = _screen(metric, mixer, names, values, base, rng)
        searchable = set(map(space.get_base_name, space.searchable))
        names = [name for name in ranked if name in searchable][:MAX_FEATURES]
        names += [name for name in ranked[:MAX_FEATURES] if name not in searchable]

    probes = _replacements(mixer, names, len(base), rng)
    donors = np.tile(base.astype(np.int32), (len(mixer.blocks), len(probes) + 1, 1))
    for copy, ((_, block), rows) in enumerate(probes.items(), 1):
        donors[block, copy] = rows
    results = metric.compute_perturbed(mixer.mix(donors.reshape(len(donors), -1)))
    if np.isnan(results).all():  # one bad row may have spoilt the whole call
        copies = donors.transpose(1, 0, 2)
        results = np.array([metric.compute_perturbed(mixer.mix(c)) for c in copies])
    unchanged, *changed = results.reshape(len(probes) + 1, len(base), -1)
    # A model that draws random numbers differs from itself on the unchanged rows.
    noise = float(np.nan_to_num(np.abs(unchanged - values[base])).max())
    tolerance = _ROUNDING * float(np.ptp(winsorize(values), axis=0).max()) + 2 * noise
    influence = _compare(
        mixer, unchanged, dict(zip(probes, changed, strict=True)), tolerance
    )
    if len(influence.features) >= MAX_FEATURES:
        return influence
    unproven = [
        name
        for name in space.base_features
        if name not in influence.features
        and not mixer.columns[name].opaque
        and len(mixer.blocks[mixer.block_of[name]]) == 1
    ]
    found = _find_by_group_testing(metric, mixer, unproven, values, tolerance, rng)
    ignored = [name for name in influence.ignored if name not in found]
    return Influence(influence.features + found, influence.tied, ignored)


def _find_by_group_testing(
    metric: Metric,
    mixer: Mixer,
    names: list[Name],
    values: Floats,
    tolerance: float,
    rng: np.random.Generator,
) -> list[Name]:
    """Return those of the features that matter only in rows that the probes missed.

    All of them are replaced at once in many rows. In a few rows that change, they are
    then replaced one after another, which shows those that caused it.
    """
    size = min(_GROUP_TEST_ROWS, _MAX_GROUP_TEST_VALUES // len(mixer.table.names))
    found: list[Name] = []
    for _ in range(_GROUP_TEST_ROUNDS):
        if not (names := [name for name in names if name not in found]):
            break
        blocks = [mixer.block_of[name] for name in names]
        rows = rng.permutation(len(values))[:size].astype(np.int32)
        donors = np.tile(rows, (len(mixer.blocks), 1))
        donors[blocks] = others = rng.integers(len(values), size=len(rows))
        changes = np.abs(metric.compute_perturbed(mixer.mix(donors)) - values[rows])
        changed = np.flatnonzero((changes > tolerance).any(axis=1))
        if not len(changed := changed[: max(size // len(names), 1)]):
            break
        # Shape (blocks, steps, rows): step i has the first i features replaced.
        paths = np.tile(rows[changed], (len(mixer.blocks), len(names) + 1, 1))
        for step, block in enumerate(blocks, 1):
            paths[block, step:] = others[changed]
        results = metric.compute_perturbed(mixer.mix(paths.reshape(len(paths), -1)))
        steps = np.diff(results.reshape(len(names) + 1, -1), axis=0)
        found += compress(names, np.count_nonzero(np.abs(steps) > tolerance, axis=1))
    return found


def _replacements(
    mixer: Mixer, names: Sequence[Name], n_rows: int, rng: np.random.Generator
) -> dict[Probe, Indices]:
    """Return, for each probe, the rows from which its block is taken."""
    probes: dict[Probe, Indices] = {}
    for name in names:
        block, column = mixer.block_of[name], mixer.columns[name]
        if len(members := mixer.blocks[block]) == 1:
            probes[name, block] = _donors(column, n_rows, rng)
            continue
        probes[name, block] = np.flatnonzero(np.array(as_flag(column)))[:1]
        if (None, block) not in probes:
            flags = np.array([as_flag(mixer.columns[member]) for member in members])
            probes[None, block] = np.flatnonzero(~flags.any(axis=0))[:1]
    return {probe: rows for probe, rows in probes.items() if len(rows)}


def _compare(
    mixer: Mixer, base: Floats, results: dict[Probe, Floats], tolerance: float
) -> Influence:
    strength, tied = {}, []
    for block in dict.fromkeys(block for _, block in results):
        tested = {name: result for (name, b), result in results.items() if b == block}
        is_single = len(mixer.blocks[block]) == 1
        reference = base if is_single else _unset(tested, base, tolerance)
        for name, result in tested.items():
            change = np.abs(result - reference)
            # A model that objects to a value has read it.
            if name is not None and not (change <= tolerance).all():
                strength[name] = float(np.nan_to_num(change).mean())
                tied += [name] * bool(np.isnan(change).any())
    ignored = [name for name, _ in results if name is not None and name not in strength]
    return Influence(sorted(strength, key=lambda name: -strength[name]), tied, ignored)


def _screen(
    metric: Metric,
    mixer: Mixer,
    names: list[Name],
    values: Floats,
    base: Indices,
    rng: np.random.Generator,
) -> list[Name]:
    """Rank features by the better of two cheap signs that the model uses them.

    One is that the values vary along a feature. That misses a pure interaction, so the
    other is that they change more when it is among many features that are swapped.
    """
    rows = np.resize(base, _SCREENED_ROWS)
    rows[::2] = rng.integers(len(values), size=_SCREENED_ROWS // 2)
    swapped = rng.random((len(mixer.blocks), _SCREENED_ROWS), dtype=np.float32) < 0.25
    others = rng.integers(len(values), size=_SCREENED_ROWS)
    results = metric.compute_perturbed(mixer.mix(np.where(swapped, others, rows)))
    change = np.nan_to_num(np.abs(results - values[rows]).sum(axis=1))
    by_block = swapped @ (change - change.mean())

    seen = rng.permutation(len(values))[:_SCREENED_ROWS]
    targets = values[seen][:, metric.target_indices[:_MAX_CLASSES]]
    centred = targets - targets.mean(axis=0)
    signs = [
        [explained(mixer.columns[name].take(seen), centred) for name in names],
        [by_block[mixer.block_of[name]] for name in names],
    ]
    places = np.negative(signs).argsort(axis=1, kind="stable").argsort(axis=1)
    return [names[j] for j in places.min(axis=0).argsort(kind="stable")]


def explained(column: Column, centred: Floats) -> float:
    """Return the sum of squares between a column's bins, less what chance gives."""
    distinct, bins = column.compute_ranks()
    if column.levels is None and len(distinct) > _SCREENED_BINS:
        bins = bins * _SCREENED_BINS // len(distinct)
    sizes = np.bincount(bins)
    between = sum(np.bincount(bins, v) ** 2 @ (1 / sizes.clip(1)) for v in centred.T)
    return float(between - np.count_nonzero(sizes) * centred.var(axis=0).sum())


def _unset(tested: dict[Name | None, Floats], base: Floats, tolerance: float) -> Floats:
    """Return the values for a one-hot block in which nothing that matters is set.

    If every row sets a column, those that the model ignores give equal values.
    """
    if None in tested:
        return tested[None]
    results = np.array(list(tested.values()))
    n_equal = [
        (np.abs(results - r).max(axis=(1, 2)) <= tolerance).sum() for r in results
    ]
    return results[np.argmax(n_equal)] if max(n_equal) > 1 else base


def _base_rows(values: Floats, rows: Indices, n_spread: int) -> Indices:
    """Return rows at the output's extremes, where small boxes are, and all between."""
    order = rows[np.argsort(-values[rows], axis=0, kind="stable")]
    between = order[np.linspace(0, len(rows) - 1, n_spread).astype(int), 0]
    if values.shape[1] == 1:
        return np.concatenate(
            [order[:_EXTREME_ROWS, 0], order[-_EXTREME_ROWS:, 0], between]
        )
    classes = np.argsort(-values.var(axis=0), kind="stable")[:_MAX_CLASSES]
    return np.concatenate([order[:4, classes].T.ravel(), between])


def _donors(column: Column, n: int, rng: np.random.Generator) -> Indices:
    """Return rows to take values from: extremes or levels, gaps, and some at random."""
    present, absent = np.flatnonzero(~column.missing), np.flatnonzero(column.missing)
    donors = rng.integers(len(column.missing), size=n)
    if len(present):
        values = column.values[present]
        if column.levels is None:
            donors[0::4], donors[1::4] = present[[values.argmin(), values.argmax()]]
        else:
            each = rng.permutation(present[np.unique(values, return_index=True)[1]])
            donors[0::2] = np.resize(each, len(donors[0::2]))
    if len(absent):
        donors[3::8] = absent[0]
    return donors
