"""The labels and folds that every stage is fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhv._typing import Array, Floats, Indices
from skhv.hypervolume._splitting import assign_folds


@dataclass
class Labels:
    """The training rows' class codes, weights and units, each of shape (n_rows,).

    A unit's rows stay in one fold. ``log_prior`` has shape (n_classes,).
    """

    codes: Indices
    weights: Floats
    units: Indices
    log_prior: Floats
    seed: int

    def create_folds(self, fold_count: int) -> list[tuple[Indices, Indices]]:
        """Return each fold's training and held-out indices, neither of them empty."""
        rng = np.random.default_rng([self.seed, fold_count])
        folds = assign_folds(self.codes, self.units, 1 / fold_count, fold_count, rng)
        return [
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in np.unique(folds[folds >= 0])
        ]


def center_scores(scores: Any) -> Array:
    """Return a score for each class, with a mean of 0, given those or one log-odds."""
    scores = scores.reshape(len(scores), -1)
    if scores.shape[1] == 1:
        return scores * [-0.5, 0.5]
    return scores - scores.mean(axis=1, keepdims=True)
