"""Conversion between objects and states, which are dicts of plain values."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Generic, TypeVar

from skhv._stored import blank

State = dict[str, Any]
_Instance = TypeVar("_Instance")


class StateKeys(Generic[_Instance]):
    """The keys under which the fields of a dataclass or a named tuple are stored.

    The keys belong to the stored format, so a renamed field keeps its key.

    Parameters
    ----------
    cls : type
        A class that has an attribute for each parameter of its constructor.
    *keys : str
        Keys that equal the names of their fields.
    **renamed_fields : str
        The name of the field for each other key.
    """

    def __init__(
        self, cls: Callable[..., _Instance], /, *keys: str, **renamed_fields: str
    ) -> None:
        self.cls = cls
        self._fields = {key: key for key in keys} | renamed_fields
        if unmatched := set(self._fields.values()) ^ set(signature(cls).parameters):
            raise TypeError(f"The keys of {cls} do not match its fields: {unmatched}.")

    def dump(self, instance: _Instance, /, **converted_values: Any) -> State:
        """Return the state, with ``converted_values`` for fields that are not plain."""
        state = {key: getattr(instance, name) for key, name in self._fields.items()}
        return state | converted_values

    def load(self, state: State, /, **converted_values: Any) -> _Instance:
        """Return the instance that :meth:`dump` stored."""
        state = state | converted_values
        return self.cls(**{name: state[key] for key, name in self._fields.items()})


def create_instance(cls: type, attributes: State) -> Any:
    """Return an instance that has these attributes, without calling ``__init__``."""
    instance = blank(cls)
    vars(instance).update(attributes)
    return instance
