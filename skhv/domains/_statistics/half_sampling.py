"""Selection bias, measured by repeating a search on half-samples of the groups.

A search overstates the box that it finds. That *optimism* is the gap between a box's
lift on the half that was searched and on the other half, scaled by the .632+ rule
(Efron and Tibshirani 1997, "Improvements on cross-validation: the .632+ bootstrap
method").
"""

from typing import NamedTuple

import numpy as np

from skhv._typing import Floats, Indices, Mask

# The error of an estimated cut point, and with it the optimism, falls as n^(−2/3).
_HALF_TO_WHOLE_RATIO = 2 ** (-2 / 3)


class Resampling(NamedTuple):
    """``boxes[i]`` has the rows of the box that a search found on ``halves[i]``.

    Both have shape (n_halves, n_rows).
    """

    halves: Mask
    boxes: Mask


def draw_half_samples(
    group_ids: Indices, rng: np.random.Generator, pair_count: int
) -> Mask:
    """Return random halves of the groups, each followed by its complement."""
    groups, indices = np.unique(group_ids, return_inverse=True)
    parities = np.array([rng.permutation(len(groups)) % 2 for _ in range(pair_count)])
    halves = np.stack([parities == 0, parities == 1], axis=1)
    return halves.reshape(-1, len(groups)).take(indices, axis=1)


def estimate_optimism(sums: Floats, resampling: Resampling) -> tuple[float, float]:
    """Return the optimism of a box's mean, and the relative overfitting rate.

    ``sums`` has shape (n_rows, 2): each row's weight, and that times the deviation of
    its value from the overall mean. The rate is the fraction of the lift that is bias.
    """

    def compute_mean_lift(boxes: Mask) -> float:
        weights, totals = (boxes.astype(sums.dtype) @ sums).T
        return float(np.mean(totals / np.maximum(weights, 1e-30)))

    halves, boxes = resampling
    searched_lift = compute_mean_lift(boxes & halves)
    gap = searched_lift - compute_mean_lift(boxes & ~halves)
    overfitting_rate = min(max(gap / (searched_lift or 1), 0.0), 1.0)
    return gap * _compute_gap_weight(overfitting_rate), overfitting_rate


def estimate_error_rate(
    is_wrong: Mask, resampling: Resampling, baseline_errors: Mask, weights: Floats
) -> float:
    """Return a classifier's error rate on new rows.

    ``resampling.boxes[i]`` has the errors of the classifier that was fitted on
    ``halves[i]``, and ``baseline_errors`` those of predicting the largest class.
    """
    halves, half_errors = resampling
    apparent, held_out, no_information = (
        float(np.average(errors, weights=weights))
        for errors in (is_wrong, 2 * (half_errors & ~halves).mean(0), baseline_errors)
    )
    gap = max(min(held_out, no_information) - apparent, 0.0)
    overfitting_rate = gap / max(no_information - apparent, 1e-300)
    return apparent + gap * _compute_gap_weight(overfitting_rate)


def compute_stability(inside: Mask, boxes: Mask, weights: Floats) -> float:
    """Return the mean Jaccard index of a box and those found on half-samples."""
    intersections = (boxes & inside) @ weights
    unions = (boxes | inside) @ weights
    return float(np.mean(intersections / np.maximum(unions, 1e-300)).clip(0, 1))


def _compute_gap_weight(overfitting_rate: float) -> float:
    """Return the .632+ weight, which rises to 1 as the search overfits more."""
    ratio = _HALF_TO_WHOLE_RATIO
    return float(ratio / (1 - (1 - ratio) * overfitting_rate))
