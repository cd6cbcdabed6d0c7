"""The names of the built-in metrics, which are the values of ``Domain.quantity``."""

from enum import StrEnum


class Quantity(StrEnum):
    """A built-in metric. A user's function has its own name instead."""

    SCORE = "score"
    Y = "y"
    RESIDUAL = "residual"
    ERROR_RATE = "error rate"
    LOG_LOSS = "log loss"
    ABSOLUTE_ERROR = "absolute error"
    SQUARED_ERROR = "squared error"
    FALSE_POSITIVE_RATE = "false-positive rate"
    FALSE_NEGATIVE_RATE = "false-negative rate"
    FALSE_DISCOVERY_RATE = "false-discovery rate"


# The fractions of a classifier's decisions that are wrong.
DECISION_RATES = frozenset(
    {
        Quantity.ERROR_RATE,
        Quantity.FALSE_POSITIVE_RATE,
        Quantity.FALSE_NEGATIVE_RATE,
        Quantity.FALSE_DISCOVERY_RATE,
    }
)


def is_rate(quantity: str, target_class: object) -> bool:
    """Tell whether each row's value is 0 or 1, so that a mean is a fraction."""
    is_label = quantity == Quantity.Y and target_class is not None
    return is_label or quantity in DECISION_RATES
