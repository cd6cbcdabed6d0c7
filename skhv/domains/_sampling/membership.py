"""Whether a model was trained on the rows to explain: one test, with one verdict.

The test is a neighborhood attack from membership inference (Mattern et al. 2023): a
memorized row agrees with its label better than its neighbors do, by more than a real
signal explains. Its statistic is the larger z-score of two contrasts:

- Curvature. Each row takes a small step, and three times that step. A real signal is
  lost in proportion to the step or more slowly, so a linear extrapolation back to a
  step of 0 recovers it. Memorized rows lose the most in the first step, and exceed it.
- Reliability. On new rows, the part of a score that a step or the removal of rare words
  and levels takes away predicts the label no better than the rest. On memorized rows
  it does, and the model is underconfident too.

Neither is raised by rescaling the scores, so underconfidence alone is not a verdict.
"""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from skhv._data.table import Changes
from skhv._typing import Array, Floats, Indices, Name
from skhv.domains._metrics.labels import expand_y
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.mixing import Mixer
from skhv.domains._sampling.neighbors import draw_neighbors, sort_blocks
from skhv.domains._sampling.rare_values import remove_rare_words, replace_rare_levels
from skhv.domains._statistics.significance import compute_sum_z_score

_STEP_MULTIPLES = np.array([1, 3])
# The coefficients of the two steps in the extrapolation to 0.
_EXTRAPOLATION = np.array([1.5, -0.5])
# A contrast counts above this fraction of the labels' variance, since enough rows would
# show the small error of the extrapolation for any smooth model.
_MARGIN = 0.002
_MAX_COPIES = 16
_MAX_VALUES = 2**23
# The one-sided z-scores of 5% and of 0.1%.
_SUSPECTED_Z_SCORE, _MEMORIZED_Z_SCORE = 1.64, 3.1


class Membership(IntEnum):
    """What is known of a model's training on some rows, in order of severity."""

    HELD_OUT = 0  # stated by the user, or ensured by cross-fitting
    UNDETECTED = 1  # the test found nothing, though mild overfitting can pass it
    SUSPECTED = 2  # the test is not decisive
    TRAINED = 3  # stated by the user, or done by fit, and the test is not decisive
    MEMORIZED = 4  # the test is decisive


def infer_membership(
    model: ModelAdapter,
    held_out: bool | str,
    sample: Dataset,
    mixer: Mixer,
    size: int,
    rng: np.random.Generator,
    names: Iterable[Name] | None = None,
    scores: Floats | None = None,
) -> Membership:
    """Combine the parameter ``held_out`` with the test.

    Parameters
    ----------
    model : ModelAdapter
    held_out : bool or "auto"
    sample : Dataset
    mixer : Mixer
        Of the sample's table.
    size : int
        The number of perturbed rows to score for each step.
    rng : Generator
    names : iterable of names, default=None
        The features that the model uses, if they are known.
    scores : ndarray of shape (n_rows, n_labels), default=None
        The model's scores on the sample, if they are known.
    """
    if held_out != "auto" and held_out:
        return Membership.HELD_OUT
    blocks = {mixer.block_of[n] for n in (mixer.columns if names is None else names)}
    # With a child generator, the test leaves the rest of the fit as it would be.
    (child,) = rng.spawn(1)
    test = _NeighborhoodTest(model, sample, mixer, sorted(blocks), size, child, scores)
    z_score = test.compute_statistic()
    if z_score > _MEMORIZED_Z_SCORE:
        return Membership.MEMORIZED
    if not held_out:
        return Membership.TRAINED
    if z_score > _SUSPECTED_Z_SCORE:
        return Membership.SUSPECTED
    return Membership.UNDETECTED


class _NeighborhoodTest:
    """The test on up to ``size`` rows. One that the model refuses adds nothing.

    Scores and labels have shape (n_rows, n_labels). They are centered and scaled, so
    that their products cannot overflow.
    """

    def __init__(
        self,
        model: ModelAdapter,
        sample: Dataset,
        mixer: Mixer,
        blocks: list[int],
        size: int,
        rng: np.random.Generator,
        scores: Floats | None,
    ) -> None:
        self._model, self._sample, self._mixer, self._rng = model, sample, mixer, rng
        size = min(size, _MAX_VALUES // len(sample.table.names))
        self._rows = rows = np.sort(rng.permutation(len(sample.table))[:size])
        self._copy_count = min(size // len(rows), _MAX_COPIES)
        self._orders = sort_blocks(mixer, blocks, rng)
        if scores is None:
            scores = model.predict_scores(sample.table.take(rows))
        else:
            scores = scores[rows]
        self._center = scores.mean(axis=0)
        self._scale = np.abs(scores - self._center).max() or 1
        self._scores = self._standardize(scores)

    def compute_statistic(self) -> float:
        """Return a z-score, which is about standard normal or lower on new rows."""
        copies = np.tile(self._rows, self._copy_count)
        donors = draw_neighbors(
            self._mixer, self._orders, copies, _STEP_MULTIPLES, self._rng
        )
        scores = self._scores
        stepped = self._score_neighbors(donors).reshape(2, -1, *scores.shape)
        stepped = np.where(np.isnan(stepped).any(axis=0), scores, stepped)
        if self._sample.y_true is None:
            # The model's confidence stands in for its agreement with the labels.
            excess = _subtract_extrapolation(scores**2, stepped**2)
            return self._compute_z_score(excess - _MARGIN * scores**2)

        y_true = expand_y(self._sample.y_true[self._rows], self._model.labels)
        y_true = self._standardize(y_true)
        far_scores = stepped[-1].mean(axis=0)
        curvature = self._test_covariance(
            _compute_residuals(y_true, far_scores, degree=1),
            _subtract_extrapolation(scores, stepped),
        )
        return max(curvature, self._test_reliability(y_true, far_scores))

    def _test_reliability(self, y_true: Floats, far_scores: Floats) -> float:
        scores, mixer = self._scores, self._mixer
        # A model that is wrong in a segment can show the contrast, but not this.
        errors = y_true - scores
        underconfidence = self._compute_z_score(scores * (errors - errors.mean(axis=0)))
        if underconfidence <= _SUSPECTED_Z_SCORE:
            return underconfidence
        neighbors = [far_scores]
        unchanged = np.tile(self._rows, (len(mixer.blocks), 1))
        donors = replace_rare_levels(mixer, unchanged, self._rng)
        if (changes := remove_rare_words(mixer, donors)) or (donors != unchanged).any():
            neighbors.append(self._score_neighbors(donors, changes))
        # Partial covariances given the score, in which a cubic absorbs miscalibration.
        residuals = _compute_residuals(y_true, scores, degree=3)
        reliability = max(
            self._test_covariance(
                residuals, _compute_residuals(np.nan_to_num(scores - other), scores, 3)
            )
            for other in neighbors
        )
        return min(reliability, underconfidence)

    def _test_covariance(self, residuals: Floats, excess: Floats) -> float:
        return self._compute_z_score(residuals * (excess - _MARGIN * residuals))

    def _compute_z_score(self, contrasts: Floats) -> float:
        terms, weights = np.zeros((2, len(self._sample.table)))
        terms[self._rows], weights[self._rows] = contrasts.sum(axis=1), 1
        z_score = compute_sum_z_score(terms, self._sample.assign_blocks(terms, weights))
        if z_score > _SUSPECTED_Z_SCORE and self._is_local(terms):
            return 0.0
        return z_score

    def _is_local(self, terms: Floats) -> bool:
        """Tell whether a positive sum comes entirely from a fifth of a column's ranks.

        A real signal that is narrower than the steps does that. Memorization does not.
        """
        width = len(terms) // 5 + 1
        for order in self._orders.values():
            totals = np.append(0, terms[order].cumsum())
            if (totals[width:] - totals[:-width]).max() >= totals[-1]:
                return True
        return False

    def _score_neighbors(
        self, donors: Indices, changes: Changes | None = None
    ) -> Floats:
        table = self._mixer.mix(donors, changes)
        return self._standardize(self._model.predict_perturbed_scores(table))

    def _standardize(self, values: Array) -> Floats:
        return (values - self._center) / self._scale


def _subtract_extrapolation(real: Floats, stepped: Floats) -> Floats:
    """Take shapes (n_rows, n_labels) and (n_steps, n_copies, n_rows, n_labels)."""
    return real - np.tensordot(_EXTRAPOLATION, stepped.mean(axis=1), axes=1)


def _compute_residuals(targets: Floats, predictors: Floats, degree: int) -> Floats:
    """Return what a polynomial in each column of ``predictors`` leaves of a target."""
    bases = predictors.T[..., None] ** np.arange(degree + 1)
    columns = targets.T[..., None]
    return (columns - bases @ (np.linalg.pinv(bases) @ columns))[..., 0].T
