"""Stacked generalization (Wolpert 1992): other models' scores as the network's input.

A training row gets the scores of models that did not see its fold, as with target
statistics. Any other row gets those of models that were fitted on all training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from skhv._typing import Array, Indices
from skhv.hypervolume._batching import (
    Augmented,
    ModuleInput,
    Rows,
    spread,
    take_matrices,
    to_sparse_tensor,
)
from skhv.hypervolume._stacking.boosting import BoostedTrees
from skhv.hypervolume._stacking.cross_fitting import Labels
from skhv.hypervolume._stacking.crosses import CrossEncoder, select_column_pairs
from skhv.hypervolume._stacking.linear import LinearModel

# Trees and crosses take time in proportion to the classes, and gain least with many.
_MAX_CLASSES = 6
# Fewer rows could not tell how much weight the trees deserve.
_MIN_TREE_ROWS = 200
# The stages are fitted on a sample of at most this size.
_MAX_ROWS = 2**17
_MAX_VALUES = 2**24


@dataclass
class Stack:
    """The fitted stages, of which any may be None.

    Attributes
    ----------
    sparse_width : int
        How many columns of the sparse matrix the network also takes. The terms of free
        text follow them.
    row_count : int
        The number of training rows.
    sparse_model : LinearModel
        On the sparse matrix.
    cross_encoder : CrossEncoder
    cross_model : LinearModel
        On the feature crosses.
    trees : BoostedTrees
        On the linear models' scores and the dense matrix.
    """

    sparse_width: int
    row_count: int
    sparse_model: LinearModel | None = None
    cross_encoder: CrossEncoder | None = None
    cross_model: LinearModel | None = None
    trees: BoostedTrees | None = None

    @property
    def stage_count(self) -> int:
        """The number of models that give scores."""
        stages = self.sparse_model, self.cross_model, self.trees
        return sum(stage is not None for stage in stages)

    def predict(self, matrix: Array, sparse_matrix: Any) -> list[Array]:
        """Return each stage's scores, of shape (n_rows, n_classes)."""
        scores = []
        if self.sparse_model is not None:
            scores.append(self.sparse_model.predict(sparse_matrix))
        if self.cross_model is not None and self.cross_encoder is not None:
            crosses = self.cross_encoder.transform(matrix)
            scores.append(self.cross_model.predict(crosses))
        if self.trees is not None:
            scores.append(self.trees.predict(_prepend_scores(scores, matrix)))
        return scores

    def attach(self, rows: Rows, scores: Array | None = None) -> Rows:
        """Return rows whose batches start with the stages' scores.

        ``scores`` has shape (n_stages, n_source_rows, n_classes). Without it, they are
        computed for each batch.
        """
        source = Augmented(rows.source, partial(self._create_batch, scores))
        return replace(rows, source=source)

    def attach_to_split(
        self, train: Rows, valid: Rows | None, scores: Array
    ) -> tuple[Rows, Rows | None]:
        """Attach the scores from :func:`fit_stack`, and any others that rows need."""
        stacked = self.attach(train, scores)
        if valid is None:
            return stacked, None
        if valid.source is train.source:
            return stacked, replace(valid, source=stacked.source)
        return stacked, self.attach(valid, self.score_rows(valid))

    def detach(self, rows: Rows) -> Rows:
        """Undo :meth:`attach`."""
        return replace(rows, source=rows.source.source)

    def score_rows(self, rows: Rows, indices: Indices | None = None) -> Array:
        """Return the scores at some source indices, by default all of them."""
        assert rows.codes is not None
        indices = np.arange(len(rows.codes)) if indices is None else indices
        chunks = np.array_split(indices, len(indices) // _count_chunk_rows(rows) + 1)
        scores = [self.predict(*take_matrices(rows.source, chunk)) for chunk in chunks]
        return np.concatenate(scores, axis=1, dtype=np.float32)

    def _create_batch(
        self, scores: Array | None, source: Any, indices: Indices
    ) -> ModuleInput:
        needs_sparse = scores is None or self.sparse_width > 0
        matrix, sparse_matrix = take_matrices(source, indices, needs_sparse)
        if scores is None:
            stages = self.predict(matrix, sparse_matrix)
        else:
            stages = list(scores[:, indices])
        # The members take the linear scores too. From the trees' scores they would
        # learn a shortcut, and stop learning from the columns.
        features = _prepend_scores(stages[: -1 if self.trees else None], matrix)
        X = np.concatenate([*stages, features], axis=1, dtype=np.float32)
        batch = ModuleInput(X=torch.from_numpy(X))
        if self.sparse_width:
            batch["sparse"] = to_sparse_tensor(sparse_matrix[:, : self.sparse_width])
        return batch


def fit_stack(
    train: Rows,
    units: Indices,
    log_prior: Array,
    *,
    n_levels: Sequence[int],
    sparse_width: int,
    is_validated: bool,
    previous: Stack | None,
    seed: int,
) -> tuple[Stack, Array]:
    """Fit the stages that suit the rows, or again those of a ``previous`` stack.

    A ``previous`` stack that had over twice the rows is kept, and these count as new.

    Parameters
    ----------
    train : Rows
        The encoded training rows.
    units : ndarray of shape (len(train),)
        The sets of rows that stay in one fold.
    log_prior : ndarray of shape (n_classes,)
    n_levels : sequence of int
        The embedded levels in each of the matrix's last columns.
    is_validated : bool
        Whether there are validation rows, without which trees would get no weight.

    Returns
    -------
    stack : Stack
    scores : ndarray of shape (n_stages, n_source_rows, n_classes)
    """
    assert train.codes is not None
    if previous is not None and len(train) < previous.row_count / 2:
        return previous, previous.score_rows(train)
    positions = spread(len(train), _count_chunk_rows(train))
    sample = train.subset(positions)
    matrix, sparse_matrix = take_matrices(train.source, sample.index)
    weights = sample.row_weights
    labels = Labels(
        sample.y,
        weights / weights.mean(),
        np.unique(units[positions], return_inverse=True)[1],
        log_prior,
        seed,
    )
    has_few_classes = len(log_prior) <= _MAX_CLASSES
    column_pairs: Indices = np.zeros((0, 2), np.intp)
    if previous is None:
        has_trees = has_few_classes and is_validated and len(train) >= _MIN_TREE_ROWS
        if has_few_classes:
            column_pairs = select_column_pairs(matrix, len(n_levels))
    else:
        has_trees = previous.trees is not None
        if previous.cross_encoder is not None:
            column_pairs = previous.cross_encoder.column_pairs

    stack, stages = Stack(sparse_width, len(train)), []
    if sparse_matrix is not None:
        stack.sparse_model, scores = LinearModel.cross_fit(sparse_matrix, labels)
        stages.append(scores)
    if len(column_pairs):
        stack.cross_encoder = CrossEncoder.fit(matrix, column_pairs)
        crosses = stack.cross_encoder.transform(matrix)
        stack.cross_model, scores = LinearModel.cross_fit(crosses, labels)
        stages.append(scores)
    if has_trees:
        features = _prepend_scores(stages, matrix)
        stack.trees, scores = BoostedTrees.cross_fit(features, labels, n_levels)
        stages.append(scores)

    scores = np.zeros((len(stages), len(train.codes), len(log_prior)), np.float32)
    if stages:
        scores[:, sample.index] = stages
        others = np.delete(np.arange(len(train.codes)), sample.index)
        if len(others):
            scores[:, others] = stack.score_rows(train, others)
    return stack, scores


def _prepend_scores(stages: list[Array], matrix: Array) -> Array:
    """Return the matrix after some stages' scores, of which one serves two classes."""
    columns = [scores[:, 1:] if scores.shape[1] == 2 else scores for scores in stages]
    return np.concatenate([*columns, matrix], axis=1, dtype=np.float32)


def _count_chunk_rows(rows: Rows) -> int:
    assert rows.width is not None
    return min(_MAX_ROWS, _MAX_VALUES // rows.width)
