"""The one function that skhv's pickles name. Its path and its name cannot change."""

from typing import Any

import skhv

# Private classes by their stored names, which have the form "PublicClass.part".
PRIVATE_CLASSES: dict[str, type] = {}


def blank(cls: str | type) -> Any:
    """Return an uninitialized instance of a class, or of the class with this name."""
    if not isinstance(cls, str):
        return object.__new__(cls)
    public_name, is_private, _ = cls.partition(".")
    # This imports the public class, which registers its private classes.
    public_class = getattr(skhv, public_name, None)
    found = PRIVATE_CLASSES.get(cls) if is_private else public_class
    if found is None:
        raise ValueError(
            f"This pickle holds a {cls}, which skhv {skhv.__version__} does not have. "
            "Upgrade skhv to read it."
        )
    return object.__new__(found)
