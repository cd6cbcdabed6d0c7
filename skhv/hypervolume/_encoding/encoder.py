"""The encoder: which column is read how, and the matrix that results."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from skhv._data.array_table import ArrayTable
from skhv._data.column import Column, as_floats
from skhv._data.column_spec import TIME_KINDS, ColumnSpec, Kind
from skhv._data.date_parts import DATE_PARTS, get_local_times
from skhv._data.parsing import create_opaque_error, is_missing_marker
from skhv._data.schema import Schema
from skhv._data.table import Table
from skhv._typing import Array, Indices, Name
from skhv.hypervolume._batching import KeptSparse, ModuleInput, Rows, spread
from skhv.hypervolume._encoding.levels import Vocabulary, n_statistics
from skhv.hypervolume._encoding.text import TextEncoder

SAMPLE_ROWS = 8192
_CHUNK_VALUES = 2**21
# Up to this many rows of a frame are faster to read as objects than by column.
_FEW_ROWS = 16
# In a table this wide, columns that are this seldom non-zero are read as sparse.
_WIDE, _SPARSE_SHARE = 256, 0.05
# More sparse columns than this share their weights, which bounds the cost of a step.
_MAX_SLOTS = 2**15
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass
class Encoder:
    """Turns a :class:`Table` or a CSR matrix into the built-in network's input.

    That is a float32 matrix and, for free text or with a ``projection``, a sparse one.

    Attributes
    ----------
    schema : Schema
    numbers : list of int
        The indices of the columns that start the matrix. A time is a number of seconds.
    offset, unit : ndarray of shape (len(numbers),)
        They are 0 and 1 except for the columns that float32 would not resolve.
    date_parts : dict
        By column index, the parts of a time that follow the numbers.
    words : dict
        By column index, the encoders of free text. Whether each text is missing comes
        next in the matrix, and its words end the sparse matrix.
    levels : dict
        By column index, the vocabularies whose statistics and codes end the matrix.
    sparse_columns : ndarray of int
        The columns that are mostly zero.
    projection : sparse matrix or None
        It maps those to the first columns of the sparse matrix.
    """

    schema: Schema
    numbers: list[int] = field(default_factory=list)
    offset: Array = field(default_factory=lambda: np.zeros(0))
    unit: Array = field(default_factory=lambda: np.ones(0))
    date_parts: dict[int, list[str]] = field(default_factory=dict)
    words: dict[int, TextEncoder] = field(default_factory=dict)
    levels: dict[int, Vocabulary] = field(default_factory=dict)
    sparse_columns: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    projection: Any = None

    @classmethod
    def fit(
        cls,
        X: Any,
        schema: Schema,
        n_classes: int,
        is_stream: bool,
        has_ngrams: bool = False,
    ) -> Self:
        """Learn the levels, the words and the offsets. :meth:`cross_fit` follows."""
        self = cls(schema)
        for index, name in enumerate(schema.names):
            spec = schema.get_spec(index)
            if spec.kind is Kind.OPAQUE:
                raise create_opaque_error(name)
            if spec.kind is Kind.TEXT:
                self.words[index] = TextEncoder.fit(
                    X.column(index), n_classes, has_ngrams
                )
            elif spec.kind not in (Kind.CATEGORY, Kind.IDENTIFIER):
                self.numbers.append(index)
            if spec.kind in TIME_KINDS:
                self.date_parts[index] = list(DATE_PARTS)
            if _has_levels(spec):
                self.levels[index] = Vocabulary.learn(
                    X.column(index), n_classes, is_stream
                )
        if len(self.numbers) > _WIDE:
            self._set_sparse_columns_apart(X, is_stream)
        n_rows = X.shape[0] if sparse.issparse(X) else len(X)
        at_most = min(SAMPLE_ROWS, 4 * _CHUNK_VALUES // (len(self.numbers) + 1) + 1)
        rows = spread(n_rows, at_most)
        sample = X[rows] if sparse.issparse(X) else X.take(rows)
        self.offset, self.unit = _fit_float32_scaling(self._read(sample, self.numbers))
        return self

    @property
    def names(self) -> list[Name]:
        """The names of the table's columns."""
        return self.schema.names

    @property
    def n_levels(self) -> list[int]:
        """How many levels to embed in each of the matrix's last columns."""
        return [vocabulary.n_embedded for vocabulary in self.levels.values()]

    @property
    def projected_width(self) -> int:
        """The number of columns in the sparse matrix before those of free text."""
        return 0 if self.projection is None else int(self.projection.shape[1])

    @property
    def has_rare_levels(self) -> bool:
        """Whether training rows need :meth:`cross_fit`."""
        return any(vocabulary.n_rare for vocabulary in self.levels.values())

    @property
    def is_plain(self) -> bool:
        """Whether the matrix has the table's own columns and values."""
        is_moved = self.offset.any() or (self.unit != 1).any()
        return not (self._needs_table or len(self.sparse_columns) or is_moved)

    def transform(self, X: Any) -> Any:
        """Return the network's input: the matrix, or else its parts by name."""
        is_sparse = sparse.issparse(X)
        if not is_sparse and self.is_plain and _is_float32_matrix(X.native):
            self._refuse_infinity(X.native, self.numbers)
            return X.native
        if is_sparse and self._needs_table:
            X, is_sparse = ArrayTable(X.toarray(), self.names), False
        n_rows = X.shape[0] if is_sparse else len(X)
        matrix = np.empty((n_rows, 0), np.float32)
        sparse_chunks = []
        for rows, chunk in self._iterate_chunks(X):
            columns = self._encode(chunk)
            if rows.start == 0:
                matrix = np.empty((n_rows, sum(c.shape[1] for c in columns)), "f4")
            np.concatenate(columns, axis=1, out=matrix[rows], casting="unsafe")
            if parts := self._encode_sparse(chunk):
                sparse_chunks.append(parts)
        if not sparse_chunks:
            return matrix if self.is_plain else ModuleInput(X=matrix)
        stacked = sparse.block_array(sparse_chunks, format="csr", dtype=np.float32)
        return ModuleInput(X=matrix, sparse=KeptSparse(stacked))

    def cross_fit(self, rows: Rows, units: Indices, n_classes: int) -> Self:
        """Give training rows statistics that their own labels have no part in.

        Return an encoder that predicts with the statistics of all these rows.
        """
        rare = [
            (i, *item) for i, item in enumerate(self.levels.items()) if item[1].n_rare
        ]
        if not isinstance(rows.source, ModuleInput):
            return self
        levels = dict(self.levels)
        matrix, width = rows.source["X"], n_statistics(n_classes)
        first_code = matrix.shape[1] - len(self.levels)
        start = first_code - width * len(rare)
        weights = rows.row_weights
        for number, index, vocabulary in rare:
            codes = matrix[rows.index, first_code + number]
            by_level, by_row = vocabulary.cross_fit(
                codes, rows.y, weights, units, n_classes
            )
            matrix[rows.index, start : start + width] = by_row
            start += width
            statistics = np.where(by_level[:, :1] > 0, by_level, vocabulary.statistics)
            levels[index] = replace(vocabulary, statistics=statistics)
        return replace(self, levels=levels)

    @property
    def _needs_table(self) -> bool:
        return bool(self.date_parts or self.words or self.levels)

    @cached_property
    def _plain_indices(self) -> frozenset[int]:
        """The columns that need no conversion if they hold floats and integers."""
        specs = self.schema.specs.items()
        converted = {j for j, spec in specs if spec.text_format or j in self.date_parts}
        return frozenset(range(len(self.names))) - converted

    def _set_sparse_columns_apart(self, X: Any, is_stream: bool) -> None:
        n_rows, (counts, sizes) = 0, np.zeros((2, len(self.numbers)))
        for _, chunk in self._iterate_chunks(X):
            part = abs(self._read_sparse(chunk, self.numbers))
            n_rows += part.shape[0]
            counts += (part != 0).sum(axis=0)
            sizes += part.sum(axis=0)
        # A sparse column has no way to say that a value is missing.
        is_sparse = (counts <= max(_SPARSE_SHARE * n_rows, 1)) & ~np.isnan(sizes)
        is_sparse[np.isin(self.numbers, list(self.date_parts))] = False
        if not is_sparse.any():
            return
        numbers, counts = np.array(self.numbers), counts[is_sparse]
        self.sparse_columns = numbers[is_sparse]
        self.numbers = numbers[~is_sparse].tolist()
        self.projection = _create_projection(counts, sizes[is_sparse], is_stream)

    def _iterate_chunks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        if sparse.issparse(X):
            yield slice(0, None), X
            return
        if len(X) <= _FEW_ROWS:
            yield slice(0, None), ArrayTable(X.to_matrix(), self.names)
            return
        size = max(_CHUNK_VALUES // len(self.names), 1024)
        for start in range(0, len(X), size):
            rows = np.arange(start, min(start + size, len(X)))
            yield slice(start, start + size), X.take(rows) if len(X) > size else X

    def _encode(self, chunk: Any) -> list[Array]:
        """Return the blocks of the matrix, each of shape (n_rows, n_block_columns)."""
        numbers = self._read(chunk, self.numbers)
        with np.errstate(over="ignore"):
            numbers = (numbers - self.offset) / self.unit
        blocks = [numbers.clip(-_FLOAT32_MAX, _FLOAT32_MAX)]
        for index, parts in self.date_parts.items():
            times = self._read_times(chunk, index)
            local_times = get_local_times(times, self.schema.get_spec(index).time_zone)
            values = np.array([DATE_PARTS[part](local_times) for part in parts], float)
            blocks.append(np.where(times.missing, np.nan, values).T)
        blocks += [chunk.column(index).missing[:, None] for index in self.words]
        codes = np.empty((len(self.levels), len(numbers)))
        for row, (index, vocabulary) in zip(codes, self.levels.items(), strict=True):
            row[:] = vocabulary.codes(self._read_levels(chunk, index))
            if vocabulary.n_rare:
                blocks.append(vocabulary.look_up(row))
        return [*blocks, codes.T]

    def _encode_sparse(self, chunk: Any) -> list[Any]:
        """Return the blocks of the sparse matrix, of which there may be none."""
        blocks = []
        if len(self.sparse_columns):
            values = self._read_sparse(chunk, self.sparse_columns)
            np.nan_to_num(values.data, copy=False)
            blocks.append((values @ self.projection).arcsinh())
        for index, encoder in self.words.items():
            if encoder.terms:
                blocks.append(encoder.transform(chunk.column(index)))
        return blocks

    def _read(self, chunk: Any, indices: Any) -> Array:
        """Return some columns as a matrix of float64."""
        if sparse.issparse(chunk):
            numbers = chunk[:, indices].toarray().astype(float)
        elif self._has_plain_numbers(chunk, indices):
            numbers = chunk.native[:, indices].astype(float, copy=False)
        else:
            numbers = np.empty((len(indices), len(chunk))).T
            for values, index in zip(numbers.T, indices, strict=True):
                column = self._read_numbers(chunk, index)
                values[:] = as_floats(column.values)
                values[column.missing] = np.nan
        self._refuse_infinity(numbers, indices)
        return numbers

    def _has_plain_numbers(self, table: Table, indices: Any) -> bool:
        if not isinstance(table, ArrayTable):
            return False
        if not self._plain_indices.issuperset(indices):
            return False
        if table.native.dtype == object and len(table) <= _FEW_ROWS:
            return set(map(type, table.native[:, indices].flat)) <= {float, int, bool}
        return table.native.dtype.kind in "fiub"

    def _read_numbers(self, table: Table, index: int) -> Column:
        if index in self.date_parts:
            return self._read_times(table, index)
        spec = self.schema.get_spec(index)
        return spec.read_numbers(table.column(index), self.names[index])

    def _read_times(self, table: Table, index: int) -> Column:
        spec = self.schema.get_spec(index)
        return table.memoize(
            ("times", index, spec.text_format, spec.has_zone),
            lambda: spec.read_times(table.column(index), self.names[index]),
        )

    def _read_levels(self, table: Table, index: int) -> Column:
        if (column := table.column(index)).opaque:
            raise create_opaque_error(self.names[index])
        return self.schema.get_spec(index).read_levels(column, self.names[index])

    def _read_sparse(self, chunk: Any, indices: Any) -> Any:
        if not sparse.issparse(chunk):
            return sparse.csr_array(self._read(chunk, indices))
        part = sparse.csr_array(chunk[:, indices], dtype=float)
        if (is_infinite := np.isinf(part.data)).any():
            raise self._create_infinity_error(
                np.take(indices, part.indices[is_infinite])
            )
        return part

    def _refuse_infinity(self, numbers: Array, indices: list[int]) -> None:
        if (is_infinite := np.isinf(numbers)).any():
            raise self._create_infinity_error(
                np.compress(is_infinite.any(axis=0), indices)
            )

    def _create_infinity_error(self, indices: Array) -> ValueError:
        names = [self.names[index] for index in np.unique(indices)[:10]]
        return ValueError(
            f"X contains infinity in the columns {names}. Replace it with a large "
            "number, or with NaN if the value is unknown."
        )


def _has_levels(spec: ColumnSpec) -> bool:
    """Tell whether a column has levels, as numbers beside words such as "many" do."""
    if spec.kind is Kind.NUMBER and spec.text_format is not None:
        return not all(map(is_missing_marker, spec.text_format.na_values))
    return spec.kind in (Kind.CATEGORY, Kind.IDENTIFIER, Kind.CODE)


def _is_float32_matrix(native: Any) -> bool:
    return isinstance(native, np.ndarray) and native.dtype == np.float32


def _fit_float32_scaling(sample: Array) -> tuple[Array, Array]:
    """Return an offset and a unit for each column, after which float32 resolves it.

    They are 0 and 1 unless the column lies over 2¹² spreads from 0, where it would keep
    under half of float32's bits, or its spread is beyond 2^±32.
    """
    offset, unit = np.zeros(sample.shape[1]), np.ones(sample.shape[1])
    for column, values in enumerate(sample.T):
        # Of the distinct values, so that a sentinel counts once.
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) < 2:
            continue
        center = distinct[len(distinct) // 2]
        scale = np.sort(np.abs(distinct - center))[len(distinct) // 2]
        offset[column] = center * (abs(center) / 2**12 > scale)
        unit[column] = 1 if 2.0**-32 < scale < 2.0**32 else scale
    return offset, unit


def _create_projection(counts: Array, sizes: Array, is_stream: bool) -> Any:
    """Return the matrix that scales sparse columns and gives each a slot.

    A column that is non-zero in under two rows gets none, since no fold could check it,
    unless more rows are to come.
    """
    used = np.argsort(-counts, kind="stable")
    used = used if is_stream else used[counts[used] > 1]
    typical = sizes.sum() / counts.sum() if counts.any() else 1.0
    means = np.divide(
        sizes, counts, out=np.full(len(counts), typical), where=counts > 0
    )
    slots = np.arange(len(used)) % _MAX_SLOTS
    shape = len(counts), min(max(len(used), 1), _MAX_SLOTS)
    return sparse.csr_array((1 / means[used], (used, slots)), shape)
