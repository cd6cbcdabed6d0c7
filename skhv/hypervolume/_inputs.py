"""Turning the ``X`` that users pass to the classifier into checked :class:`Rows`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data
from skorch.dataset import get_len
from skorch.utils import multi_indexing
from torch.utils.data import Dataset, IterableDataset

from skhv._data.reading import as_table, has_named_rows
from skhv._data.schema import Schema
from skhv._data.table import Table
from skhv._typing import Indices
from skhv._validation import require
from skhv.hypervolume._batching import (
    Lazy,
    ModuleInput,
    Rows,
    as_arguments,
    spread,
    take,
)
from skhv.hypervolume._encoding.encoder import SAMPLE_ROWS, Encoder

_PREPROCESS = "Put {} before the classifier, in a Pipeline or a ColumnTransformer."
# The first is what any other dtype becomes.
_TENSOR_DTYPES = [np.dtype("f4"), np.dtype("f8")]
_TENSOR_DTYPES += [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


def read_for_network(net: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return ``X`` as a :class:`Table`, a CSR matrix or a dataset.

    Its columns are recorded on ``net``, or compared with those that it has.
    """
    if isinstance(X, Dataset):
        return X
    if isinstance(X, torch.Tensor):
        X = X.detach().cpu()
        X = (X.float() if X.dtype == torch.bfloat16 else X).numpy()
    if sparse.issparse(X):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        _check_columns(net, X, reset=reset)
        return X
    table = as_table(X, None if reset else _get_names(net))
    if not len(table) or not table.names:
        raise ValueError(
            f"X has shape {table.native.shape}; it needs a row and a column at least."
        )
    _check_columns(net, table.native, reset=reset)
    return table


def read_for_module(net: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return ``X`` as a dataset, an array of finite numbers, or a dict of those."""
    if isinstance(X, Dataset):
        return X
    if has_named_rows(X):
        X = as_table(X, None if reset else _get_names(net)).native
    if isinstance(X, Mapping):
        # Beside other arguments, booleans are a mask. On their own they are features.
        dtypes = [*_TENSOR_DTYPES, np.dtype(bool)]
        return {name: _finite(part, dtypes) for name, part in X.items()}
    source, is_frame = _finite(X, _TENSOR_DTYPES), hasattr(X, "columns")
    # Sequences and images may differ in size from call to call.
    is_table = source.ndim == 2 and (is_frame or _is_float(source))
    _check_columns(net, X if is_frame else source, reset=reset, is_table=is_table)
    return source


def count_rows(source: Any) -> int:
    """Return the number of rows in what either reader returned."""
    if isinstance(source, IterableDataset):
        raise TypeError(
            "X is an IterableDataset, whose rows cannot be split or shuffled. Pass a "
            "Dataset with __getitem__ and __len__, or call partial_fit on each chunk."
        )
    if isinstance(source, dict):
        return int(get_len(source))
    return int(source.shape[0] if sparse.issparse(source) else len(source))


def take_rows(X: Any, source: Any, rows: Indices) -> Any:
    """Return some rows of ``X``, with any names, given what a reader made of it."""
    if isinstance(source, Table):
        return source.take(rows).native
    if hasattr(X, "columns"):
        return as_table(X).take(rows).native
    return multi_indexing(source, rows)


def fit_encoder(
    source: Any,
    index: Indices,
    categorical_features: Any,
    text_features: Any,
    n_classes: int,
    is_stream: bool,
    has_ngrams: bool,
) -> Encoder:
    """Learn the schema and the encoding from the rows at ``index``."""
    if isinstance(source, Table):
        table = source if len(index) == len(source) else source.take(index)
        schema = Schema.infer(table, categorical_features, text_features)
        schema = schema.expect_new_levels() if is_stream else schema
        schema.warn_about_columns(range(len(table.names)), for_rules=False)
        return Encoder.fit(table, schema, n_classes, is_stream, has_ngrams)
    for name, value in [
        ("categorical_features", categorical_features),
        ("text_features", text_features),
    ]:
        expected = "its default for a sparse matrix or a dataset"
        require(value is None or isinstance(value, str), name, value, expected)
    if sparse.issparse(source):
        schema = Schema([f"x{j}" for j in range(source.shape[1])])
        return Encoder.fit(source[index], schema, n_classes, is_stream)
    shape = tuple(take(source, index[:1]).shape[1:])
    require(len(shape) == 1, "Without a module, a row's shape", shape, "(n_features,)")
    rows = index[spread(len(index), SAMPLE_ROWS)]
    sample = as_table(take(source, rows).cpu().numpy())
    return Encoder.fit(sample, Schema(sample.names), n_classes, is_stream)


def as_rows(source: Any, encoder: Encoder | None) -> Rows:
    """Return all the rows of what a reader returned, encoded if there is an encoder."""
    index = np.arange(count_rows(source))
    if encoder is None:
        is_table = getattr(source, "ndim", 0) == 2 and _is_float(source)
        return Rows(source, index, width=source.shape[1] if is_table else None)
    if not isinstance(source, Table):
        lazy = Lazy(source, partial(_encode_batch, encoder))
        return Rows(lazy, index, width=len(encoder.numbers) + 1)
    encoder.schema.check_order(source.names)
    encoded = encoder.transform(source)
    return Rows(encoded, index, width=as_arguments(encoded)["X"].shape[1] + 1)


def encoded_rows(X: ModuleInput) -> Rows:
    """Return a batch as rows again, for a callback that predicts on it."""
    dense = ModuleInput({name: part.to_dense() for name, part in X.items()})
    return Rows(dense, np.arange(len(X["X"])))


def _encode_batch(encoder: Encoder, batch: Any) -> Any:
    if not sparse.issparse(batch):
        width = len(encoder.names)
        require(
            batch.shape[1:] == (width,), "A row's shape", batch.shape[1:], f"({width},)"
        )
        batch = as_table(batch.cpu().numpy())
    return encoder.transform(batch)


def _get_names(net: BaseEstimator) -> list[Any] | None:
    """Return the names of the columns that ``net`` was fitted on, if they had any."""
    return net.feature_names_in_.tolist() if hasattr(net, "feature_names_in_") else None


def _check_columns(
    net: BaseEstimator, X: Any, *, reset: bool, is_table: bool = True
) -> None:
    # scikit-learn's comparison costs as much as predicting a row, so skip it when moot.
    names = np.asarray(X.columns).tolist() if hasattr(X, "columns") else []
    has_names = names == list(getattr(net, "feature_names_in_", []))
    has_width = X.shape[1:2] == (getattr(net, "n_features_in_", None),)
    if reset or not (has_names and has_width):
        validate_data(net, X, reset=reset, skip_check_array=True, ensure_2d=is_table)


def _is_float(source: Any) -> bool:
    if isinstance(source, torch.Tensor):
        return source.is_floating_point()
    return bool(source.dtype.kind == "f")


def _finite(X: Any, dtypes: list[Any]) -> Any:
    """Return ``X`` as a finite array, CSR matrix or tensor."""
    if isinstance(X, torch.Tensor):
        source: Any = X.detach()
        has_floats = source.is_floating_point() and len(source)
        if has_floats and not torch.stack(source.aminmax()).isfinite().all():
            raise ValueError(_not_finite(X, source.cpu().float().numpy()))
        return source
    is_ready = type(X) is np.ndarray and X.dtype in dtypes and X.ndim and X.size
    source = X if is_ready else _converted(X, dtypes)
    values = source if isinstance(source, np.ndarray) else source.data
    if values.size and not all(map(math.isfinite, [values.min(), values.max()])):
        raise ValueError(_not_finite(X, source))
    return source


def _converted(X: Any, dtypes: list[Any]) -> Any:
    try:
        with np.errstate(over="ignore"):
            return check_array(
                np.asarray(X) if isinstance(X, list | tuple) else X,
                accept_sparse="csr",
                dtype=dtypes,
                ensure_all_finite=False,
                ensure_2d=False,
                allow_nd=True,
            )
    except (TypeError, ValueError) as error:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            text = [
                name
                for name, dtype in frame.schema.items()
                if not (dtype.is_numeric() or dtype == nw.Boolean)
            ]
            where = f"The columns {text} of X are" if text else None
        else:
            where = "X is" if "could not convert" in str(error) else None
        if where is None:
            raise
        advice = _PREPROCESS.format("an encoder such as OneHotEncoder")
        raise ValueError(
            f"{where} not numeric ({error}), and a module takes only numbers. {advice}"
        ) from error


def _not_finite(X: Any, source: Any) -> str:
    where = ""
    if isinstance(source, np.ndarray) and source.ndim == 2:
        columns = np.flatnonzero(~np.isfinite(source).all(axis=0)).tolist()
        names = list(getattr(X, "columns", range(source.shape[1])))
        where = f" in the columns {[names[column] for column in columns[:10]]}"
    return f"X contains NaN or infinity{where}. " + _PREPROCESS.format(
        "an imputer such as SimpleImputer"
    )
