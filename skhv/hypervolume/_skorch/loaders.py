"""Batches from skorch's ``iterator_train`` and ``iterator_valid``, weights and all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    RandomSampler,
    SequentialSampler,
    default_collate,
)

from skhv.hypervolume._batching import Batch, Rows, SlicedBatches

_ORDERING = {"shuffle", "sampler", "batch_sampler"}
_WEIGHTS_LOST = (
    "The loader's batches cannot be matched with the rows' weights. Use a loader that "
    "yields what its dataset gives, and a collate_fn that returns (X, y) and at most "
    "sorts or drops rows. Or train without weights, and with n_members=1."
)


def batches(
    rows: Rows,
    loader_class: Any,
    settings: dict[str, Any],
    rng: np.random.Generator | None,
    may_be_empty: bool,
) -> Iterable[Batch]:
    """Return batches: sliced, unless the user has set up a loader.

    They are shuffled by default if there is an ``rng``. Iterating over a loader that
    yields nothing raises, unless it ``may_be_empty``.
    """
    if rows.codes is None:  # predictions are of every row, in order
        settings = {
            k: v for k, v in settings.items() if k not in {*_ORDERING, "drop_last"}
        }
        rng = None
    if loader_class is DataLoader and settings.keys() <= {"batch_size", "shuffle"}:
        shuffle = rng if settings.get("shuffle", True) else None
        return SlicedBatches(rows, settings["batch_size"], shuffle)

    if "batch_sampler" in settings:
        settings = settings | {"batch_size": 1}
    is_weighted = rows.weights is not None
    loader = loader_class(
        _WithWeights(**vars(rows)) if is_weighted else rows, **settings
    )
    if isinstance(loader, DataLoader):
        if is_weighted and loader.collate_fn is not default_collate:
            loader.collate_fn = _CollateWithWeights(loader.collate_fn)
        # A subclass need not take the argument shuffle.
        sampler: Any = loader.batch_sampler
        if (
            rng is not None
            and not settings.keys() & _ORDERING
            and _is_in_order(sampler)
        ):
            vars(loader)["sampler"] = sampler.sampler = RandomSampler(rows)
    return LoadedBatches(loader, is_weighted, len(rows), may_be_empty)


@dataclass
class LoadedBatches:
    """The batches of a user's loader."""

    loader: Any
    is_weighted: bool
    row_count: int
    may_be_empty: bool

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        is_empty = True
        for parts in self.loader:
            if self.is_weighted and len(parts) < 3:
                raise ValueError(_WEIGHTS_LOST)
            is_empty = False
            yield Batch(*parts)
        if is_empty and not self.may_be_empty:
            raise ValueError(
                f"The loader yields no batch for {self.row_count} rows. Lower "
                "batch_size, turn off drop_last, or check the sampler."
            )


class _WithWeights(Rows):
    def __getitem__(self, position: int) -> tuple[Any, ...]:
        assert self.weights is not None
        return *super().__getitem__(position), self.weights[self.index[position]]


@dataclass
class _CollateWithWeights:
    """Runs a ``collate_fn`` on the pairs that it expects, and adds the weights."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, items: list[Any]) -> tuple[Any, ...]:
        X, y = self.collate([(x, code) for x, code, _ in items])
        # It may sort the rows, as by length. Their numbers in place of labels show how.
        numbered = [(x, np.int64(number)) for number, (x, _, _) in enumerate(items)]
        order = np.asarray(self.collate(numbered)[1])
        codes, weights = (np.array([item[part] for item in items]) for part in (1, 2))
        is_order = order.dtype.kind == "i" and np.isin(order, range(len(items))).all()
        if not is_order or not np.array_equal(codes[order], y):
            raise ValueError(_WEIGHTS_LOST)
        return X, y, torch.from_numpy(weights[order])


def _is_in_order(sampler: Any) -> bool:
    return type(sampler) is BatchSampler and type(sampler.sampler) is SequentialSampler
