"""The history, the default scores, and the copies of the user's callbacks."""

import copy
from collections.abc import Iterable
from functools import partial
from typing import Any

from skorch.callbacks import Callback, PassthroughScoring
from skorch.callbacks.scoring import ScoringBase
from skorch.history import History


class FlatHistory(History):
    """A history in which reading one epoch costs the same however many there are."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int):
            return list.__getitem__(self, key)
        if isinstance(key, tuple) and isinstance(key[0], int):
            return History([self[key[0]]])[(0, *key[1:])]
        return super().__getitem__(key)


class WeightedAverage(PassthroughScoring):
    """Record the mean of a figure over the batches, by their total weights."""

    def get_avg_score(self, history: History) -> float:
        """Return the last epoch's mean."""
        key = "train_batch_size" if self.on_train else "valid_batch_weight"
        batches = [batch for batch in history[-1]["batches"] if self.name in batch]
        total = sum(batch[self.name] * batch[key] for batch in batches)
        return float(total / sum(batch[key] for batch in batches))


def has_callback(items: Any, kind: type) -> bool:
    """Tell whether the parameter ``callbacks`` has one of a kind, or such a class."""
    bare = map(_bare, items if isinstance(items, list | tuple) else [])
    return any(issubclass(c if isinstance(c, type) else type(c), kind) for c in bare)


def copy_callbacks(items: Iterable[Any]) -> list[Any]:
    """Copy callbacks, named or bare. Where one refers to another, so do the copies.

    They are shallow, so that a logger still writes to the user's own sink.
    """
    items = list(items)
    copies = {id(_bare(item)): copy.copy(_bare(item)) for item in items}
    for callback in copies.values():
        if isinstance(callback, Callback):
            for name, value in vars(callback).items():
                if isinstance(value, Callback) and id(value) in copies:
                    setattr(callback, name, copies[id(value)])
    return [
        (item[0], copies[id(item[1])]) if _is_named(item) else copies[id(item)]
        for item in items
    ]


def score_on_labels(scorer: ScoringBase, classes: Any) -> None:
    """Have a scorer see the original labels, where batches hold their codes."""
    scorer.target_extractor = partial(_decode, classes, scorer.target_extractor)


def _decode(classes: Any, extract: Any, codes: Any) -> Any:
    return classes[extract(codes)]


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple | list)


def _bare(item: Any) -> Any:
    return item[1] if _is_named(item) else item
