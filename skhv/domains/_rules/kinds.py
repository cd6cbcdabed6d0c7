"""The roles that a Domain can have."""

from enum import StrEnum


class DomainKind(StrEnum):
    """The values of ``Domain.kind``, which is stored as a plain string."""

    SEGMENT = "segment"
    LOCAL = "local"
    RECOURSE = "recourse"
    LIST_RULE = "list_rule"
