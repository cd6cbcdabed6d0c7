"""Rows with a model's scores, and all else that the search needs from the model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skhv._data.duplicates import copy_ids
from skhv._typing import Floats, Name
from skhv._validation import is_count
from skhv.domains._metrics.metric import Metric, MetricValues
from skhv.domains._sampling import measures
from skhv.domains._sampling.dataset import SAMPLE_ROWS, Dataset
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.examples import Examples
from skhv.domains._sampling.influence import Influence, explained, find_influence
from skhv.domains._sampling.membership import Membership, infer_membership
from skhv.domains._sampling.mixing import Mixer
from skhv.domains._sampling.rare_values import remove_rare_words
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._sampling.synthesis import draw_synthetic_donors
from skhv.domains._sampling.word_screening import add_screened_words

# A mean of this many rows has a standard error of about a tenth of their spread.
_ROWS_IN_SMALLEST_BOX = 120
_MEMBERSHIP_ROWS = 2048, 8192
_MIN_SYNTHETIC_ROWS = 4096
_VOLUME_ROWS, _PROBED_VOLUME_ROWS = 30_000, 3072


class ScoredSample(NamedTuple):
    """The result of :func:`score_rows`.

    ``dataset`` knows which columns hide copies of a row. ``mixer`` has the sample, and
    a space with the screened words.
    """

    dataset: Dataset
    mixer: Mixer
    rows: EvaluationSet
    examples: Examples


def score_rows(
    metric: Metric,
    space: FeatureSpace,
    dataset: Dataset,
    held_out: bool | str,
    rng: np.random.Generator,
    min_coverage: float | str = "auto",
    min_rows: int = 0,
) -> ScoredSample:
    """Score a sample, and find the columns that the model uses.

    Synthetic rows follow the real ones if those may have trained the model, or are
    fewer than ``min_rows``. They give the means only if the model has memorized.
    """
    size = _get_sample_size(min_coverage, len(dataset.table))
    sample, values = _score_sample(metric, space, dataset, size, rng)
    if not sample.is_complete:
        needed = _ROWS_IN_SMALLEST_BOX * _compute_kurtosis(metric, values.values)
        if (needed := min(needed, SAMPLE_ROWS[1])) > 1.5 * size:
            size = int(needed)
            sample, values = _score_sample(metric, space, dataset, size, rng)
    mixer = Mixer.of(sample.table, space)
    influence = find_influence(metric, mixer, values.values, rng)
    if dataset.groups is None and (
        indices := _find_copy_hiding_columns(mixer, influence, values.values)
    ):
        dataset = replace(dataset, ignored_indices=indices)
        sample, values = _score_sample(metric, space, dataset, size, rng)
        mixer = Mixer.of(sample.table, space)

    influence = _add_requested(influence, space)
    targets = values.values[:, metric.target_indices]
    with_words = add_screened_words(space, influence.features, sample, targets)
    if with_words is not space:
        mixer = Mixer.of(sample.table, with_words, mixer.blocks)
    size = int(np.clip(len(sample.table) // 2, *_MEMBERSHIP_ROWS))
    # The probes of a difference miss the columns that both models use alike.
    used_names = influence.features if metric.is_score else None
    scores = values.values if metric.is_score else None
    membership = max(
        infer_membership(model, held_out, sample, mixer, size, rng, used_names, scores)
        for model in filter(None, [metric.model, metric.baseline])
    )
    names = _list_searched_features(mixer, influence, targets)
    columns = {n: mixer.columns[n] for n in [*names, *space.constraints]}
    decisions = metric.decide(sample.table, values.values)
    rows = EvaluationSet.from_sample(
        sample, names, columns, values, decisions, membership
    )
    if membership >= Membership.SUSPECTED or len(rows) < min_rows:
        rows = _append_synthetic_rows(metric, mixer, rows, influence, min_rows, rng)
    examples = Examples.one(dataset.table)
    if metric.is_score:
        examples = Examples.of(mixer, sample.weights, influence.ignored)
    return ScoredSample(dataset, mixer, rows, examples)


def append_volume_rows(
    metric: Metric, scored: ScoredSample, bandwidth: Any, rng: np.random.Generator
) -> EvaluationSet:
    """Return the real rows, and rows drawn uniformly or, by a bandwidth, near them."""
    mixer = scored.mixer
    real = scored.rows.take(scored.rows.is_real)
    table, columns = measures.draw(mixer, real.weights, bandwidth, _VOLUME_ROWS, rng)
    try:
        values = metric.compute_values(table)
    except Exception as error:
        error.add_note(
            "These rows were made up for the measure. With measure='data', the "
            "model need only score real rows."
        )
        raise
    # A feature may matter only where constraints or gaps in the data lead.
    probed = Mixer.of(table.take(np.arange(_PROBED_VOLUME_ROWS)), mixer.space)
    influence = find_influence(metric, probed, values.values[:_PROBED_VOLUME_ROWS], rng)
    names = _list_searched_features(
        mixer,
        _add_requested(influence, mixer.space),
        real.values[:, metric.target_indices],
    )
    kept_names = [*names, *mixer.space.constraints]
    real = replace(
        real, influential=names, columns={n: mixer.columns[n] for n in kept_names}
    )
    drawn = replace(
        real.take(np.zeros(len(table), dtype=np.intp)),
        source="volume",
        columns={name: columns[name] for name in kept_names},
        values=values.values,
        decisions=metric.decide(table, values.values),
        weights=np.ones(len(table)),
        counts=np.zeros(len(table)),
        group_ids=len(real) + np.arange(len(table)),
    )
    return real.concatenate_rows(drawn)


def _score_sample(
    metric: Metric,
    space: FeatureSpace,
    dataset: Dataset,
    size: int,
    rng: np.random.Generator,
) -> tuple[Dataset, MetricValues]:
    sample = dataset.sample(space, size, rng)
    return sample, metric.compute_values(sample.table)


def _append_synthetic_rows(
    metric: Metric,
    mixer: Mixer,
    real: EvaluationSet,
    influence: Influence,
    min_rows: int,
    rng: np.random.Generator,
) -> EvaluationSet:
    """Add rows that the model cannot have seen, unless it refuses most of them."""
    size = max(len(real), _MIN_SYNTHETIC_ROWS, min_rows)
    origins = np.resize(rng.permutation(len(real)), size)
    donors = draw_synthetic_donors(mixer, influence, real.weights, origins, rng)
    if donors is None:
        return real
    table = mixer.mix(donors, remove_rare_words(mixer, donors))
    values = metric.compute_perturbed(table)
    accepted = np.flatnonzero(~np.isnan(values[:, 0]))
    if len(accepted) <= size / 2:
        return real
    if len(accepted) < size:
        table = table.take(accepted)
    try:
        decisions = metric.decide(table, values[accepted])
    except Exception:  # predict may refuse rows that predict_proba took
        return real
    synthetic = replace(
        real.take(origins[accepted]),
        source="synthetic" if real.membership is Membership.MEMORIZED else "real",
        columns={n: mixer.column(n, donors[:, accepted]) for n in real.columns},
        values=values[accepted],
        decisions=decisions,
        counts=np.zeros(len(accepted)),
    )
    return real.concatenate_rows(synthetic)


def _list_searched_features(
    mixer: Mixer, influence: Influence, targets: Floats
) -> list[Name]:
    """Return the features that rules may use and the model does, strongest first."""
    space = mixer.space
    names_by_base: dict[Name, list[Name]] = {name: [] for name in influence.features}
    for name in space.searchable:
        names_by_base.get(space.get_base_name(name), []).append(name)
    # A probe cannot tell the features of one column apart.
    deviations = targets - targets.mean(axis=0)
    for names in names_by_base.values():
        if len(names) > 1:
            names.sort(key=lambda name: -explained(mixer.columns[name], deviations))
    return [name for names in names_by_base.values() for name in names]


def _add_requested(influence: Influence, space: FeatureSpace) -> Influence:
    """Count the features that the user asks for among those that the model uses."""
    features = dict.fromkeys([*influence.features, *space.requested])
    return influence._replace(features=list(features))


def _get_sample_size(min_coverage: float | str, row_count: int) -> int:
    if isinstance(min_coverage, str):
        return SAMPLE_ROWS[0]
    fraction = min_coverage / row_count if is_count(min_coverage) else min_coverage
    return int(np.clip(_ROWS_IN_SMALLEST_BOX / max(fraction, 1e-9), *SAMPLE_ROWS))


def _compute_kurtosis(metric: Metric, values: Floats) -> float:
    """Return the targets' largest kurtosis. One row in so many carries the variance."""
    targets = values[:, metric.target_indices]
    deviations = targets - targets.mean(axis=0)
    if not (largest := np.abs(deviations).max(axis=0)).all():
        return np.inf
    squares = (deviations / largest) ** 2
    return float(((squares**2).mean(axis=0) / squares.mean(axis=0) ** 2).max())


def _find_copy_hiding_columns(
    mixer: Mixer, influence: Influence, values: Floats
) -> frozenset[int]:
    """Return the columns that the model ignores if, like an ID, they hide copies."""
    space = mixer.space
    constrained = map(space.get_base_name, space.constraints)
    used = {*influence.features, *space.requested, *constrained}
    ignored = frozenset(j for j, n in enumerate(space.owner_names) if n not in used)
    if used and ignored:
        ids = copy_ids(mixer.table, ignored)
        has_copies = (ids != np.arange(len(ids))).any()
        if has_copies and np.allclose(values, values[ids], atol=0):
            return ignored
    return frozenset()
