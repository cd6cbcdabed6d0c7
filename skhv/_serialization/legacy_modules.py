"""Substitutes for the private modules that 0.1.0's pickles name."""

import sys
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

import skhv
from skhv._serialization.state import create_instance

# The modules whose files no longer exist, with their parent packages. In a substitute,
# a public name is the public class and any other class is a LegacyObject. A file that
# still exists must keep the names that those pickles look up in it.
RETIRED = {
    "skhv.domains._search.finder",
    "skhv.domains._search.grid",
    "skhv.domains._study",
    "skhv.domains._survey",
    "skhv.domains._survey.evidence",
    "skhv.domains._survey.model",
    "skhv.domains._survey.space",
    "skhv.domains._tables",
    "skhv.domains._tables.column",
    "skhv.domains._tables.table",
    "skhv.hypervolume._components",
    "skhv.hypervolume._monitoring",
}


class LegacyObject:
    """The attributes of an instance of a retired class."""

    def __new__(cls, *args: Any) -> Self:
        """Keep a named tuple's values, which are pickled without names, as ``args``."""
        return create_instance(cls, {"args": args} if args else {})


@cache
def _get_legacy_class(module_name: str, name: str) -> type:
    if name in skhv.__all__:
        return getattr(skhv, name)
    if name == "FlatHistory":
        return type(name, (list,), {"__module__": module_name})
    # Only one function was pickled. Other lowercase names come from introspection.
    if not name.lstrip("_")[:1].isupper() and name != "_decode":
        raise AttributeError(f"module {module_name!r} is retired, and has no {name!r}")
    return type(name, (LegacyObject,), {"__module__": module_name})


class _LegacyModuleFinder:
    """The import finder and loader for the modules in ``RETIRED``."""

    def find_spec(self, name: str, *args: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in RETIRED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _get_legacy_class(
            module.__name__, name
        )


sys.meta_path.append(_LegacyModuleFinder())
