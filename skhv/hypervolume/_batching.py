"""Rows of any kind of input, and batches sliced from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from skorch.dataset import Dataset as SkorchDataset
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from skhv._typing import Array, Indices
from skhv.hypervolume._devices import copy_to_device

_BLOCK_VALUES = 2**16


class ModuleInput(dict[str, Any]):
    """The built-in network's arguments by name, which need no more encoding."""


@dataclass
class KeptSparse:
    """A CSR matrix whose batches are sparse tensors, where others' are dense."""

    matrix: Any


@dataclass
class Lazy:
    """A dataset or a sparse matrix, which is encoded one batch at a time."""

    source: Any
    encode: Callable[[Any], Any]

    def encode_rows(self, indices: Indices) -> Any:
        """Return the encoder's output for some rows."""
        raw = self.source
        return self.encode(raw[indices] if sparse.issparse(raw) else take(raw, indices))


@dataclass
class Augmented:
    """Encoded rows, from which ``create_batch(source, indices)`` makes each batch."""

    source: Any
    create_batch: Callable[[Any, Indices], ModuleInput]


class Batch(tuple):
    """skorch's pair ``(X, y)``, with the rows' weights beside it."""

    weight: Tensor | None

    def __new__(cls, X: Any, y: Any = None, weight: Tensor | None = None) -> Self:
        batch = super().__new__(cls, (X, y))
        batch.weight = weight
        return batch

    def split(self, edges: list[int]) -> Iterable["Batch"]:
        """Return the batches between successive edges."""
        if len(edges) == 2:
            return [self]
        sizes = np.diff(edges).tolist()
        parts = (part.split(sizes) for part in (*self, self.weight) if part is not None)
        return map(Batch, *parts)


@dataclass(eq=False, repr=False)
class Rows(SkorchDataset):
    """Some rows of an input, which is never copied.

    ``source`` is anything that :func:`take` knows, and ``index`` says which of its rows
    these are. The other arrays have an entry for each row of the source: ``codes`` its
    position in ``classes_``; ``weights`` its weight, or one for each member of an
    ensemble; and ``members`` the one member that is to score it. ``width`` is the
    number of values in a row, if the source is a table.
    """

    source: Any
    index: Indices
    codes: NDArray[np.int64] | None = None
    weights: NDArray[np.float32] | None = None
    members: Indices | None = None
    width: int | None = None

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        """Return one row's input and class code, as a ``DataLoader`` wants them."""
        row = int(self.index[position])
        y = 0 if self.codes is None else self.codes[row]
        if isinstance(self.source, Dataset):
            return _input_of(self.source[row]), y
        return _first(self.batch([position])[0]), y

    @property
    def X(self) -> Any:
        """The inputs, for skorch's scoring callbacks."""
        return self

    @property
    def y(self) -> NDArray[np.int64]:
        """The class codes."""
        assert self.codes is not None
        return self.codes[self.index]

    def subset(self, positions: Any) -> Self:
        """Return the rows at these positions."""
        return replace(self, index=self.index[positions])

    def spread(self, at_most: int) -> Self:
        """Return up to ``at_most`` rows, from all over."""
        return self.subset(spread(len(self), at_most))

    def batch(self, positions: Any = slice(None)) -> Batch:
        """Return the rows at these positions as tensors."""
        rows = self.index[positions]
        X = take(self.source, rows)
        if self.members is not None:
            X = ModuleInput(
                as_arguments(X), member=torch.from_numpy(self.members[rows])
            )
        if self.codes is None:
            return Batch(X)
        weight = None if self.weights is None else torch.from_numpy(self.weights[rows])
        return Batch(X, torch.from_numpy(self.codes[rows]), weight)

    @property
    def row_weights(self) -> NDArray[np.float64]:
        """Each row's weight, for the members that train on it."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights[self.index].reshape(len(self), -1).max(axis=1).astype(float)

    def class_totals(self, n_classes: int) -> NDArray[np.float64]:
        """Return the weight of each class."""
        return np.bincount(self.y, self.row_weights, n_classes).astype(float)

    def compute_class_shares(self, n_classes: int) -> NDArray[np.float64]:
        """Return each class's fraction of the weight, with one more row of each."""
        totals = self.class_totals(n_classes)
        totals += totals.sum() / len(self)
        return totals / totals.sum()


@dataclass
class SlicedBatches:
    """Batches taken with one indexing operation each, reshuffled if ``rng`` is set."""

    rows: Rows
    batch_size: int
    rng: np.random.Generator | None = None

    def __len__(self) -> int:
        # A last row on its own joins the batch before: batch norm cannot train on one.
        lone = self.rng is not None and len(self.rows) % self.batch_size == 1
        return max(-(-(len(self.rows) - lone) // self.batch_size), 1)

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows
        if self.rng is not None:
            rows = rows.subset(self.rng.permutation(len(rows)))
        edges = [*range(0, len(self) * self.batch_size, self.batch_size), len(rows)]
        step = self._batches_at_once()
        for first in range(0, len(edges) - 1, step):
            block = edges[first : first + step + 1]
            yield from rows.batch(slice(block[0], block[-1])).split(block)

    def _batches_at_once(self) -> int:
        """Small batches of an array are quicker to copy together, and then split."""
        rows = self.rows
        is_array = isinstance(rows.source, np.ndarray) and rows.members is None
        if not is_array or rows.codes is None:
            return 1
        return _BLOCK_VALUES // (rows.source[0].size * self.batch_size) + 1


def spread(n_rows: int, at_most: int) -> Indices:
    """Return a row from each of some equal stretches; a stride could match a period."""
    if n_rows <= at_most:
        return np.arange(n_rows)
    edges = np.arange(at_most + 1) * n_rows // at_most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def as_arguments(X: Any) -> Mapping[str, Any]:
    """Return the built-in network's input by name."""
    return X if isinstance(X, Mapping) else {"X": X}


def take(source: Any, rows: Indices) -> Any:
    """Return some rows as a tensor, or as a dict of them."""
    if isinstance(source, np.ndarray):
        # take is the quicker, but first copies the whole of any other layout.
        is_packed = source.flags.c_contiguous
        return _as_tensor(source.take(rows, 0) if is_packed else source[rows])
    if isinstance(source, Tensor):
        return source[copy_to_device(torch.from_numpy(rows.copy()), source.device)]
    if isinstance(source, dict):
        return type(source)({name: take(part, rows) for name, part in source.items()})
    if sparse.issparse(source):
        return _as_tensor(source[rows].toarray())
    if isinstance(source, KeptSparse):
        return to_sparse_tensor(source.matrix[rows])
    if isinstance(source, Augmented):
        return source.create_batch(source.source, rows)
    if isinstance(source, Lazy):
        return take(source.encode_rows(rows), np.arange(len(rows)))
    return default_collate([_input_of(source[row]) for row in rows.tolist()])


def take_matrices(
    source: Any, indices: Indices, with_sparse: bool = True
) -> tuple[Array, Any]:
    """Return some encoded rows as a float32 array, and a CSR matrix or None."""
    if isinstance(source, Lazy):
        source, indices = source.encode_rows(indices), np.arange(len(indices))
    parts = as_arguments(source)
    has_sparse = with_sparse and "sparse" in parts
    return parts["X"][indices], parts["sparse"].matrix[indices] if has_sparse else None


def to_sparse_tensor(matrix: Any) -> Tensor:
    """Return a scipy sparse matrix as a COO tensor."""
    matrix = matrix.tocoo()
    cells = torch.from_numpy(np.stack([matrix.row, matrix.col]).astype(np.int64))
    data = torch.from_numpy(matrix.data)
    return torch.sparse_coo_tensor(cells, data, matrix.shape, check_invariants=False)


def _as_tensor(values: NDArray[Any]) -> Tensor:
    # Few of torch's operations know unsigned integers of over eight bits.
    is_wide = values.dtype.kind == "u" and values.itemsize > 1
    return torch.from_numpy(values.astype(np.int64) if is_wide else values)


def _input_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple | list) else item


def _first(X: Any) -> Any:
    if isinstance(X, dict):
        return type(X)({name: _first(part) for name, part in X.items()})
    return X.to_dense()[0]
