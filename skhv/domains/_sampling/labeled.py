"""Rows with the values of a metric that needs ``y``, which only real rows have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skhv._data.duplicates import find_id_columns
from skhv.domains._metrics.metric import Metric, MetricValues
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._sampling.dataset import SAMPLE_ROWS, Dataset
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.influence import explained
from skhv.domains._sampling.membership import Membership, infer_membership
from skhv.domains._sampling.mixing import Mixer
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._sampling.word_screening import add_screened_words

_MAX_VALUES = 2**24
# An error on training rows is far too low, so the test gets more rows than for a score.
_MEMBERSHIP_ROWS = 4096, 16_384


def group_copies(dataset: Dataset) -> Dataset:
    """Keep copies of a row apart, since they may differ in ``y``, but in one group."""
    dataset = replace(dataset, ignored_indices=find_id_columns(dataset.table))
    return replace(dataset, groups=dataset.group_ids)


def evaluate_labeled_rows(
    metric: Metric,
    space: FeatureSpace,
    dataset: Dataset,
    held_out: bool | str,
    rng: np.random.Generator,
    cross_fit: Callable[[Dataset], MetricValues] | None = None,
    max_rows: int = SAMPLE_ROWS[1],
) -> tuple[FeatureSpace, EvaluationSet]:
    """Return the space with its words, and a sample of ``dataset`` with its values.

    ``cross_fit`` computes the values for an unfitted estimator. ``held_out`` is about
    the models that came fitted.
    """
    width = max(len(space.searchable), len(metric.labels))
    size = int(np.clip(_MAX_VALUES // width, SAMPLE_ROWS[0], max_rows))
    sample = dataset.sample(space, size, rng)
    if cross_fit is None:
        values = metric.compute_values(sample.table, sample.y_true, for_search=True)
        fitted_models = [metric.model, metric.baseline]
    else:
        values = cross_fit(sample)
        fitted_models = [metric.baseline]

    targets, is_counted = (array[:, metric.target_indices] for array in values[:2])
    means = targets.sum(axis=0) / is_counted.sum(axis=0).clip(1)
    deviations = (targets - means) * is_counted
    space = add_screened_words(space, space.searchable, sample, deviations)
    # All columns are searched. Screening by these values would bias the search's test.
    columns = space.read(sample.table, [*space.searchable, *space.constraints])
    usable = [name for name in space.searchable if not columns[name].opaque]
    usable.sort(key=lambda name: -explained(columns[name], deviations))
    membership = max(
        (
            _infer_model_membership(model, held_out, space, sample, rng)
            for model in filter(None, fitted_models)
        ),
        default=Membership.HELD_OUT,
    )
    rows = EvaluationSet.from_sample(sample, usable, columns, values, None, membership)
    return space, rows


def _infer_model_membership(
    model: ModelAdapter,
    held_out: bool | str,
    space: FeatureSpace,
    sample: Dataset,
    rng: np.random.Generator,
) -> Membership:
    if held_out != "auto":
        return Membership.HELD_OUT if held_out else Membership.TRAINED
    size = int(np.clip(2 * len(sample.table), *_MEMBERSHIP_ROWS))
    sample = sample.sample(space, size, rng.spawn(1)[0])
    mixer = Mixer.of(sample.table, space)
    return infer_membership(model, held_out, sample, mixer, size, rng)
