"""Warnings about the values of the user's table."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

_MAX_EXAMPLES = 3
_MAX_EXAMPLE_LENGTH = 60
# Unlike a warning filter, a context variable does not affect other threads.
_is_suppressed = ContextVar("is_suppressed", default=False)


def warn_about_data(message: str) -> None:
    """Issue a warning that points at the first caller outside skhv."""
    if _is_suppressed.get():
        return
    frame: Any = sys._getframe()
    stack_level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("skhv."):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, stacklevel=stack_level)


@contextmanager
def suppress_data_warnings() -> Iterator[None]:
    """Silence :func:`warn_about_data`, for rows that are not the user's own."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def format_examples(values: Iterable[Any]) -> str:
    """Return the first few values, shortened, for a message."""
    texts = map(repr, islice(values, _MAX_EXAMPLES))
    limit = _MAX_EXAMPLE_LENGTH
    return ", ".join(
        text if len(text) <= limit else f"{text[:limit]}…" for text in texts
    )
