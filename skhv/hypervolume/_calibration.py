"""Calibrating logits on held-out rows, some of whose labels may be wrong.

A label has the probability ``(1 − ε)·softmax(prior + s·scores + Σ t·z + b) + ε / K``.
That is bias-corrected temperature scaling (Alexandari et al. 2020), with a fraction ε
of labels drawn at random. Without ε, the likelihood of wrong labels would prefer a
model that is unsure of every row. The ``z`` are the scores of any stacked stages.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

from skhv._serialization.versioning import stored_as
from skhv._typing import Array, Indices

# Precisions of normal priors. At 95%, the temperature is within a factor of three, each
# class's odds are within a factor of two, and a stage's weight is below 0.6.
_TEMPERATURE_PRECISION = 3.0
_BIAS_PRECISION = 8.0
_STAGE_PRECISION = 10.0
# For √ε. Noise of 10% must gain a nat, since a lower temperature can mimic it.
_NOISE_PRECISION = 20.0
_NOISE_RANGE = 1e-6, 0.9
_MASKED_SCORE = -1e9
# A network changes by steps, so a calibration that tracks it forgets by steps too. Its
# last value counts for as much as the rows of this many.
_MEMORY_STEPS = 64
# With smaller batches, so few rows would leave the parameters noisy.
_MIN_STEP_ROWS = 16
# The order of the optimized parameters: log s, √ε, each t, and then each b.
_LOG_SCALE, _ROOT_NOISE, _FIRST_STAGE = range(3)


class ScoredRows(NamedTuple):
    """Uncalibrated scores of shape (n_rows, 1 + n_stages, n_classes), with labels."""

    scores: Array
    labels: Indices
    weights: Array

    @classmethod
    def from_tensors(
        cls, scores: Tensor, labels: Tensor, weights: Tensor | None
    ) -> Self:
        """Copy tensors to the host, with finite scores and a mean weight of 1."""
        row_weights = np.ones(len(labels)) if weights is None else _to_array(weights)
        return cls(
            _to_array(scores).clip(_MASKED_SCORE, None),
            labels.cpu().numpy(),
            row_weights / row_weights.mean(),
        )

    def drop_stages(self) -> Self:
        """Return the rows with the module's own scores only."""
        return self._replace(scores=self.scores[:, :1])


@stored_as("TabularNetwork.calibration")
class Calibration(nn.Module):
    """Maps any module's scores to calibrated logits.

    Parameters
    ----------
    inverse_temperature, label_noise : float
        ``s`` and ``ε``.
    log_prior : ndarray of shape (n_classes,) or None
        What the scores are relative to. With ``None`` there is no bias ``b``, so each
        row's most probable class stays the same.
    n_stages : int
        The number of weights ``t``, which are 0 before ``fit``.
    """

    inverse_temperature: Tensor
    label_noise: Tensor
    stage_weights: Tensor
    log_prior: Tensor
    bias: Tensor

    def __init__(
        self,
        inverse_temperature: float = 1.0,
        label_noise: float = 0.0,
        *,
        log_prior: Array | None = None,
        n_stages: int = 0,
    ) -> None:
        super().__init__()
        log_prior = np.zeros(()) if log_prior is None else log_prior
        buffers = {
            "inverse_temperature": np.array(inverse_temperature),
            "label_noise": np.array(label_noise),
            "stage_weights": np.zeros(n_stages),
            "log_prior": log_prior,
            "bias": np.zeros_like(log_prior),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    @property
    def is_fitted(self) -> bool:
        """Whether ``fit`` has run, which leaves a positive ``label_noise``."""
        return bool(self.label_noise > 0)

    def forward(self, scores: Tensor, stage_scores: Tensor | None = None) -> Tensor:
        """Return logits of the shape of ``scores``, which is (n_rows, n_classes).

        ``stage_scores`` has shape (n_rows, n_stages, n_classes).
        """
        logits = scores * self.inverse_temperature + (self.log_prior + self.bias)
        if stage_scores is not None:
            logits = logits + (stage_scores * self.stage_weights[:, None]).sum(dim=1)
        odds = self.label_noise / ((1 - self.label_noise) * logits.shape[1])
        noisy = torch.logaddexp(logits, logits.logsumexp(1, keepdim=True) + odds.log())
        return noisy.where(logits > -math.inf, logits)  # a masked class stays masked

    def get_record(self) -> dict[str, float]:
        """Return ``s`` and ``ε`` by name, for the history."""
        return {
            "inverse_temperature": float(self.inverse_temperature),
            "label_noise": float(self.label_noise),
        }

    def compute_gain(self, rows: ScoredRows) -> float:
        """Return by how much calibration lowers the log loss of rows without stages."""
        return Calibration()._compute_loss(rows) - self._compute_loss(rows)

    def compute_network_loss(self, rows: ScoredRows) -> float:
        """Return the log loss if the module's scores replaced those of each stage."""
        scores = np.broadcast_to(rows.scores[:, :1], rows.scores.shape)
        return self._compute_loss(rows._replace(scores=scores))

    def fit(self, rows: ScoredRows) -> Self:
        """Set the parameters to their posterior mode, given validation rows."""
        n_classes = rows.scores.shape[2]
        precisions = np.r_[
            _TEMPERATURE_PRECISION,
            _NOISE_PRECISION,
            np.full(len(self.stage_weights), _STAGE_PRECISION),
            np.full(n_classes, _BIAS_PRECISION),
        ]
        bounds = self._get_bounds(rows)
        start = self._get_parameters(n_classes)
        logits = rows.scores[:, 0] + _to_array(self.log_prior)
        if np.isin(rows.labels, logits.argmax(axis=1)).all():
            # At 0 the gradient vanishes.
            start[_ROOT_NOISE] = max(start[_ROOT_NOISE], 0.1)
        else:  # the rows of a class that the model has not learned would pass for noise
            start[_ROOT_NOISE] = bounds[_ROOT_NOISE, 1] = bounds[_ROOT_NOISE, 0]
        self._maximize_posterior(rows, np.zeros(len(start)), precisions, start, bounds)
        return self

    def update(self, rows: ScoredRows, step_count: int, are_new: bool = True) -> None:
        """Track a module that has just taken ``step_count`` steps on these rows.

        The current parameters are the mean of the prior. Stages may have been fitted on
        the rows, so their weights cannot rise. Nor can ``s``, unless ``are_new``.
        """
        current = self._get_parameters(rows.scores.shape[2])
        step_rows = max(len(rows.labels) / step_count, _MIN_STEP_ROWS)
        memory_rows = _MEMORY_STEPS * step_rows
        precisions = np.full(len(current), memory_rows / 4)
        precisions[_ROOT_NOISE] = memory_rows
        stages = slice(_FIRST_STAGE, _FIRST_STAGE + len(self.stage_weights))
        # With noisy labels, only the rows near a decision boundary determine s and t.
        precisions[_LOG_SCALE] = precisions[stages] = memory_rows / 32
        bounds = self._get_bounds(rows)
        bounds[stages, 1] = current[stages]
        if not are_new:
            bounds[_LOG_SCALE, 1] = current[_LOG_SCALE]
        self._maximize_posterior(rows, current, precisions, current, bounds)

    def _compute_loss(self, rows: ScoredRows) -> float:
        scores = torch.tensor(rows.scores).to(self.bias)
        logits = self(scores[:, 0], scores[:, 1:]).log_softmax(1)
        own = _to_array(logits)[np.arange(len(logits)), rows.labels]
        return -float(np.average(own, weights=rows.weights))

    def _get_parameters(self, n_classes: int) -> Array:
        """Return the optimized form of the current parameters."""
        return np.concatenate(
            [
                (math.log(self.inverse_temperature), math.sqrt(self.label_noise)),
                _to_array(self.stage_weights),
                np.broadcast_to(_to_array(self.bias), n_classes),
            ]
        )

    def _get_bounds(self, rows: ScoredRows) -> Array:
        """Return the parameters' lower and upper bounds, of shape (n_parameters, 2)."""
        n_classes = rows.scores.shape[2]
        bias = np.broadcast_to(_to_array(self.bias), n_classes)
        # Rows that lack a class say nothing of the classes' balance.
        is_bias_free = self.bias.ndim and len(np.unique(rows.labels)) == n_classes
        margin = np.inf if is_bias_free else 0
        return np.vstack(
            [
                (-10, 10),
                np.sqrt(_NOISE_RANGE),
                np.tile((0, np.inf), (len(self.stage_weights), 1)),
                np.column_stack([bias - margin, bias + margin]),
            ]
        )

    def _maximize_posterior(
        self,
        rows: ScoredRows,
        means: Array,
        precisions: Array,
        start: Array,
        bounds: Array,
    ) -> None:
        """Optimize the parameters under independent normal priors, and store them."""
        row_count, source_count, n_classes = rows.scores.shape
        first_bias = _FIRST_STAGE + source_count - 1
        # With the rows last, each reduction over the classes is along contiguous rows.
        scores = rows.scores.transpose(1, 2, 0).reshape(source_count, -1).copy()
        log_prior = _to_array(self.log_prior)
        own = rows.labels, np.arange(row_count)
        class_totals = np.bincount(rows.labels, rows.weights, n_classes)
        # L-BFGS converges fastest with each parameter in units of its standard error.
        information = np.r_[np.full(first_bias, row_count), class_totals] / 4
        information[_ROOT_NOISE] = row_count
        units = 1 / np.sqrt(information + precisions)

        def compute_cost(scaled_values: Array) -> tuple[float, Array]:
            values = scaled_values * units
            scale, noise = math.exp(values[_LOG_SCALE]), values[_ROOT_NOISE] ** 2
            source_weights = np.r_[scale, values[_FIRST_STAGE:first_bias]]
            logits = (source_weights @ scores).reshape(n_classes, -1)
            logits += (log_prior + values[first_bias:])[:, None]
            probabilities = np.exp(logits - logits.max(axis=0))
            probabilities /= probabilities.sum(axis=0)
            own_probability = probabilities[own]
            likelihood = (1 - noise) * own_probability + noise / n_classes
            clean_weights = rows.weights * (1 - noise) * own_probability / likelihood
            residuals = probabilities * clean_weights
            residuals[own] -= clean_weights
            source_slopes = scores @ residuals.ravel()
            noise_slope = rows.weights @ (
                (own_probability - 1 / n_classes) / likelihood
            )
            gradient = np.concatenate(
                [
                    (source_slopes[0] * scale, 2 * values[_ROOT_NOISE] * noise_slope),
                    source_slopes[1:],
                    residuals.sum(axis=1),
                ]
            )
            penalty = precisions @ (values - means) ** 2 / 2
            cost = penalty - rows.weights @ np.log(likelihood)
            return cost, (gradient + precisions * (values - means)) * units

        result = minimize(
            compute_cost,
            start / units,
            jac=True,
            bounds=bounds / units[:, None],
            options={"gtol": 0.05},
        )
        values = result.x * units
        self.inverse_temperature.fill_(math.exp(values[_LOG_SCALE]))
        self.label_noise.fill_(values[_ROOT_NOISE] ** 2)
        self.stage_weights.copy_(torch.from_numpy(values[_FIRST_STAGE:first_bias]))
        if self.bias.ndim:
            self.bias.copy_(torch.from_numpy(values[first_bias:]))


def _to_array(values: Tensor) -> Array:
    return values.detach().cpu().double().numpy()
