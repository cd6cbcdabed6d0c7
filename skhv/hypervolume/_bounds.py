"""How far the hypervolume's optimum can be from the mean loss's (Theorems 1 and 2)."""

import math

from skhv._validation import require


def approximation_gap(mu: float, low: float, high: float) -> float:
    """Return ν of Theorem 2, for a reference point and losses in ``[low, high]``.

    ν bounds how far any row's weight is from uniform, ``|N·w − 1| ≤ ν``, and with it
    how far a maximum of the hypervolume is from minimising the mean loss. The
    theorem's first term always exceeds its second, which leaves
    ``ν = (high − low) / (μ − high)``.

    Parameters
    ----------
    mu : float
        The reference point μ, above ``high``.
    low, high : float
        Bounds on the per-sample losses (C₁ and C₂).

    Returns
    -------
    float
        The gap ν. From 1 up, the theorem says nothing.

    Examples
    --------
    >>> approximation_gap(mu=11.0, low=0.0, high=1.0)
    0.1
    """
    _check_range(low, high)
    require(mu > high, "mu", mu, f"above the largest loss, {high}")
    return (high - low) / (mu - high)


def min_reference(nu: float, low: float, high: float) -> float:
    """Return γ of Theorem 1: reference points above it keep the gap under ``nu``.

    The largest of the theorem's three terms is always ``γ = high + (high − low) / ν``,
    so this is the inverse of :func:`approximation_gap`.

    Parameters
    ----------
    nu : float
        The positive gap ν that is tolerated.
    low, high : float
        Bounds on the per-sample losses (C₁ and C₂).

    Returns
    -------
    float
        The bound γ on the reference point.

    Examples
    --------
    >>> min_reference(nu=0.1, low=0.0, high=1.0)
    11.0
    """
    _check_range(low, high)
    require(nu > 0, "nu", nu, "positive")
    return high + (high - low) / nu


def _check_range(low: float, high: float) -> None:
    ordered = -math.inf < low <= high < math.inf
    require(ordered, "(low, high)", (low, high), "finite, with low <= high")
