"""Pickles that hold a format version and plain values, and no private class name."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import skhv
from skhv._serialization import format_1, format_2
from skhv._serialization.state import State, create_instance
from skhv._stored import PRIVATE_CLASSES, blank

_Class = TypeVar("_Class", bound=type)

# For each released format, by public class: the conversion to the next format.
_MIGRATIONS = [format_1.MIGRATIONS, format_2.MIGRATIONS]
FORMAT_VERSION = len(_MIGRATIONS) + 1
_VERSION_KEY = "_skhv_format"
_PRIVATE_KEY = "_skhv_private"


class Versioned:
    """Pickles a public class by its public name, with a versioned state.

    It goes before any base that has a ``__getstate__``. The state may hold only plain
    values: containers, arrays, other ``Versioned`` objects, and objects of the user or
    of another library. Unknown attributes, as of a user's subclass, are kept.
    """

    # The key under which each private attribute is stored, which a rename must keep.
    _keys_by_attribute: ClassVar[dict[str, str]] = {}

    def _to_state(self) -> State:
        """Return a new dict of plain values, leaving the object unchanged."""
        return dict(super().__getstate__() or {})  # type: ignore[call-overload]

    def _from_state(self, state: State) -> None:
        """Initialize the object from a state of the current format."""
        getattr(super(), "__setstate__", vars(self).update)(state)

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        return blank, (cls.__name__ if _is_public(cls) else cls,), self.__getstate__()

    def __getstate__(self) -> State:
        state = self._to_state()
        keys = self._keys_by_attribute
        private = {key: state.pop(name) for name, key in keys.items() if name in state}
        return state | {_VERSION_KEY: FORMAT_VERSION, _PRIVATE_KEY: private}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY, 1)  # 0.1.0 wrote no version
        check_version(type(self).__name__, version, FORMAT_VERSION)
        state = migrate_state(type(self), state, version)
        private = state.pop(_PRIVATE_KEY, {})
        keys = self._keys_by_attribute
        state |= {name: private[key] for name, key in keys.items() if key in private}
        self._from_state(state)

    def __copy__(self) -> Self:
        # Conversion to a state would rebuild parts that a shallow copy must share.
        return create_instance(type(self), vars(self))


def stored_as(name: str) -> Callable[[_Class], _Class]:
    """Pickle a private class by a name that never changes, ``PublicClass.part``."""

    def register_class(cls: Any) -> Any:
        PRIVATE_CLASSES[name] = cls
        cls.__reduce__ = lambda self: (blank, (name,), self.__getstate__())
        return cls

    return register_class


def migrate_state(cls: type, state: State, version: int) -> State:
    """Convert the state of an instance of ``cls`` to the current format."""
    public_names = [base.__name__ for base in cls.__mro__ if _is_public(base)]
    for migrations in _MIGRATIONS[version - 1 :]:
        for name in filter(migrations.__contains__, public_names):
            state = migrations[name](state)
    return state


def check_version(name: str, version: int, newest_version: int) -> None:
    """Raise if an object was stored in a format of a later skhv."""
    if version > newest_version:
        raise ValueError(
            f"This {name} has format version {version}, which is newer than this "
            f"skhv's {newest_version}. Upgrade skhv to read it."
        )


def _is_public(cls: type) -> bool:
    return cls.__module__.startswith("skhv.") and cls.__name__ in skhv.__all__
