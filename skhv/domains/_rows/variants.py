"""Variants of the user's rows, and searches that share their calls to the model.

A search is a generator. It yields a request, is sent the model's answer, and returns
its result, so that many can run side by side with one call for each step of them all.
"""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skhv._data.table import Changes, Table
from skhv._typing import Array, Indices
from skhv.domains._sampling.mixing import Mixer

Result = TypeVar("Result")

# The size of a call, in values and at least in rows. Its fixed cost is then a small
# part, and larger ones are slower for each row once a model has encoded them.
_CALL_VALUES, _CALL_ROWS = 2**17, 2048
NO_CHANGES: Changes = MappingProxyType({})


class Request(NamedTuple):
    """Rows for a ``method`` of the model, given as :meth:`Mixer.mix` takes them."""

    method: Callable[[Table], Array]
    donors: Indices
    changes: Changes = NO_CHANGES


Search = Generator[Request, Any, Result]


class Variants:
    """The examples, followed by the user's rows, as donors of each other's columns."""

    def __init__(self, examples: Mixer, rows: Table) -> None:
        self._mixer = replace(examples, table=examples.table.concatenate_rows(rows))
        self.own = len(examples.table) + np.arange(len(rows))
        self._call_rows = max(_CALL_VALUES // len(rows.names), _CALL_ROWS)

    def copies(self, donors: Indices) -> Indices:
        """Return the donors of rows that are left as they are."""
        return np.tile(donors.astype(np.int32), (len(self._mixer.blocks), 1))

    def answer(self, request: Request) -> Array:
        """Call the model."""
        return request.method(self._mixer.mix(request.donors, request.changes))

    def answer_in_parts(
        self, method: Callable[[Table], Array], donors: Indices
    ) -> Array:
        """Call the model for any number of rows."""
        n_calls = max(donors.shape[1] // self._call_rows, 1)
        parts = np.array_split(donors, n_calls, axis=1)
        return np.concatenate([self.answer(Request(method, part)) for part in parts])

    def run(self, searches: Sequence[Search[Result]]) -> list[Result]:
        """Run searches to their ends."""
        results: dict[int, Result] = {}
        waiting: dict[int, Request] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
        while answers:
            for number, answer in answers.items():
                try:
                    waiting[number] = searches[number].send(answer)
                except StopIteration as end:
                    results[number] = end.value
            due = _next_call(waiting, self._call_rows)
            parts = self._answer_together([waiting.pop(n) for n in due]) if due else []
            answers = dict(zip(due, parts, strict=True))
        return [results[number] for number in range(len(searches))]

    def _answer_together(self, requests: list[Request]) -> list[Array]:
        sizes = [request.donors.shape[1] for request in requests]
        changes = {}
        for position in {j for request in requests for j in request.changes}:
            parts = [request.changes.get(position) for request in requests]
            where = [
                part[0] if part else np.zeros(size, bool)
                for part, size in zip(parts, sizes, strict=True)
            ]
            values = [part[1] for part in parts if part]
            changes[position] = np.concatenate(where), np.concatenate(values)
        donors = np.hstack([request.donors for request in requests])
        answer = self.answer(Request(requests[0].method, donors, changes))
        if len(requests) > 1 and np.isnan(answer).all():  # one may have spoilt the call
            return list(map(self.answer, requests))
        return np.split(answer, np.cumsum(sizes)[:-1])


def _next_call(waiting: dict[int, Request], enough: int) -> list[int]:
    """Choose requests for the commonest method, while the others gather."""
    due, n_rows = [], 0
    for method, _ in Counter(r.method for r in waiting.values()).most_common(1):
        for number, request in waiting.items():
            if request.method == method and n_rows < enough:
                due.append(number)
                n_rows += request.donors.shape[1]
    return due
