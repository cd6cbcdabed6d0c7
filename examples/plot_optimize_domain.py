"""
A box on a function of two variables
====================================

``optimize_domain`` needs only values of the function. A larger ``size_gain`` buys a
larger box with a lower mean.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle

from skhv import DomainHistoryDisplay, optimize_domain


def hill(points: np.ndarray) -> np.ndarray:
    """Return a flat-topped hill, wider than it is deep."""
    x, y = points.T
    return np.exp(-(((x - 1) / 2) ** 4) - (y + 0.5) ** 4)


_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
x, y = np.meshgrid(np.linspace(-3, 4, 141), np.linspace(-3, 2, 101))
left.contourf(
    x, y, hill(np.c_[x.ravel(), y.ravel()]).reshape(x.shape), cmap="Greys", alpha=0.5
)

for size_gain, color in (0.01, "C0"), (0.04, "C1"):
    result = optimize_domain(
        hill,
        [-0.5, 0.3],
        0.5,
        size_gain=size_gain,
        bounds=[(-3, 4), (-3, 2)],
        random_state=0,
    )
    label = f"size_gain={size_gain}: mean {result.mean:.2f}"
    corner, sides = result.center - result.half_width, 2 * result.half_width
    left.add_patch(
        Rectangle(corner, *sides, fill=False, color=color, linewidth=2, label=label)
    )
left.legend(loc="lower left")

DomainHistoryDisplay.from_result(result, ax=right)
plt.show()
