"""Synthetic rows, which follow the data and which the model cannot have seen.

They come from chained equations, as in multiple imputation: each variable in turn takes
the value of a donor that a regression tree finds similar in all the others.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skhv._data.column import Column, split_patterns
from skhv._typing import Floats, Indices, Name
from skhv.domains._compilation import compile_kernel
from skhv.domains._sampling.influence import Influence
from skhv.domains._sampling.mixing import Mixer

# The trees' time goes with rows × variables², which is capped unless rows are few.
_MIN_TREE_ROWS, _MAX_TREE_VALUES = 2048, 2**22
# A row keeps its own value about once in this many times.
_MIN_LEAF_ROWS = 10
_N_CUTS = 16


class _Equation(NamedTuple):
    """A tree on the other variables and, in place of its own, on their linear fit.

    ``by_leaf`` has the donors, sorted, and ``starts`` says where each leaf's begin.
    """

    coefficients: Floats
    tree: Floats
    by_leaf: Indices
    starts: Indices


def draw_synthetic_donors(
    mixer: Mixer,
    influence: Influence,
    weights: Floats,
    origins: Indices,
    rng: np.random.Generator,
) -> Indices | None:
    """Return the donors of a synthetic row for each of the mixer's rows ``origins``.

    A row keeps its weight and its constrained features, which the others are drawn to
    suit. The result is None if the model uses no other feature.
    """

    def find_blocks(names: Iterable[Name]) -> set[int]:
        return {mixer.block_of[name] for name in names}

    constrained = find_blocks(mixer.space.constraints)
    tied = find_blocks(influence.tied) - constrained
    free = find_blocks(influence.features) - constrained - tied
    variables = [mixer.blocks[block] for block in sorted(free)]
    if tied:
        variables.append([n for block in sorted(tied) for n in mixer.blocks[block]])
    if not variables:
        return None
    fixed = [mixer.columns[name] for name in mixer.space.constraints]
    fixed.append(Column.from_array(weights.round(9)))
    return _Synthesizer(mixer, variables, fixed).draw_donors(origins, rng)


class _Synthesizer:
    """Learns how some variables depend on each other, and on some ``fixed`` columns.

    A variable is a list of features that always come from one row.
    """

    def __init__(
        self, mixer: Mixer, variables: list[list[Name]], fixed: list[Column]
    ) -> None:
        self._mixer, self._variables = mixer, variables
        columns = [[mixer.columns[name] for name in names] for names in variables]
        self._points = np.column_stack(
            [
                _normal_scores(together)
                for together in columns + [[column] for column in fixed]
            ]
        )
        self._equations = self._fit()

    def draw_donors(self, origins: Indices, rng: np.random.Generator) -> Indices:
        """Replace every variable of the rows ``origins``, for :meth:`Mixer.mix`."""
        points = self._points[origins]
        donors = np.tile(origins, (len(self._mixer.blocks), 1))
        for j, (coefficients, tree, by_leaf, starts) in enumerate(self._equations):
            points[:, j] = points @ coefficients
            leaves = _leaves(tree, points)
            chosen = by_leaf[rng.integers(starts[leaves], starts[leaves + 1])]
            points[:, j] = self._points[chosen, j]
            donors[[self._mixer.block_of[name] for name in self._variables[j]]] = chosen
        return donors

    def _fit(self) -> list[_Equation]:
        points = self._points.copy()
        n, d = points.shape
        precision = np.linalg.inv(points.T @ points + np.eye(d))
        step = math.ceil(n / max(_MIN_TREE_ROWS, _MAX_TREE_VALUES / d**2))
        equations = []
        for j, target in enumerate(self._points.T[: len(self._variables)]):
            coefficients = -precision[j] / precision[j, j]
            coefficients[j] = 0
            points[:, j] = points @ coefficients
            tree = _grow(points[::step].T.copy(), target[::step].copy())
            leaves = _leaves(tree, points)
            # Small integers sort in linear time.
            by_leaf = leaves.astype(np.min_scalar_type(len(tree))).argsort(
                kind="stable"
            )
            starts = leaves[by_leaf].searchsorted(np.arange(len(tree) + 1))
            equations.append(_Equation(coefficients, tree, by_leaf, starts))
            points[:, j] = target
        return equations


def _normal_scores(columns: list[Column]) -> Floats:
    """Return the normal quantile of each row's middle rank among the patterns."""
    pattern = columns[0].compute_ranks()[1]
    for column in columns[1:]:
        pattern = split_patterns(pattern, column.compute_ranks()[1])[1]
    counts = np.bincount(pattern)
    scores = ndtri((np.cumsum(counts) - counts / 2) / len(pattern))[pattern]
    return scores - scores.mean()


@compile_kernel
def _grow(features: Floats, target: Floats) -> Floats:
    """Split while a cut explains more variance than the log of the number tried.

    That errs towards splitting, since a missed dependence biases the rows and a false
    one does not.

    Return a row for each node: its feature or −1, its cut, and its first child.
    """
    d, n = features.shape
    critical = np.log(d * _N_CUTS)
    tree = np.full((2 * (n // _MIN_LEAF_ROWS) + 1, 3), -1.0)
    spans = np.zeros((len(tree), 2), np.int64)
    rows, node, n_nodes = np.arange(n), 0, 1
    counts, totals = np.empty(_N_CUTS), np.empty(_N_CUTS)
    spans[0, 1] = n
    while node < n_nodes:
        start, stop = spans[node, 0], spans[node, 1]
        part, size = rows[start:stop], stop - start
        total = squares = 0.0
        for row in part:
            total, squares = total + target[row], squares + target[row] ** 2
        best = critical * (squares / size - (total / size) ** 2) + 1e-9
        for j in range(d if size >= 2 * _MIN_LEAF_ROWS else 0):
            x, low, high = features[j], np.inf, -np.inf
            for row in part:
                low, high = min(low, x[row]), max(high, x[row])
            width = (high - low + 1e-6) / _N_CUTS
            counts[:], totals[:] = 0.0, 0.0
            for row in part:
                cell = int((x[row] - low) / width)
                counts[cell] += 1
                totals[cell] += target[row] - total / size
            left = excess = 0.0
            for cell in range(_N_CUTS - 1):
                left, excess = left + counts[cell], excess + totals[cell]
                if min(left, size - left) >= _MIN_LEAF_ROWS:
                    explained = excess**2 * size / (left * (size - left))
                    if explained > best:
                        best = explained
                        tree[node, 0], tree[node, 1] = j, low + (cell + 1) * width
        if tree[node, 0] >= 0:
            middle = start
            for i in range(start, stop):
                if features[int(tree[node, 0]), rows[i]] < tree[node, 1]:
                    rows[i], rows[middle] = rows[middle], rows[i]
                    middle += 1
            tree[node, 2] = n_nodes
            spans[n_nodes, 0], spans[n_nodes, 1] = start, middle
            spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, stop
            n_nodes += 2
        node += 1
    return tree[:n_nodes]


@compile_kernel
def _leaves(tree: Floats, features: Floats) -> Indices:
    leaves = np.empty(len(features), np.intp)
    for row in range(len(features)):
        node = 0
        while tree[node, 0] >= 0:
            is_right = features[row, int(tree[node, 0])] >= tree[node, 1]
            node = int(tree[node, 2]) + is_right
        leaves[row] = node
    return leaves
