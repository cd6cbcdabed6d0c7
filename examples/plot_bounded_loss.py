"""
A grid search over ξ and the loss
=================================

Three in ten training labels of the digits are wrong, and the search scores on rows
whose labels are right. A low ξ makes cross-entropy learn the wrong labels, and the
bounded loss lets go of them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from skhv import HypervolumeCurveDisplay, HypervolumeNetClassifier

X, y = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
is_checked = rng.random(len(y)) < 0.4
is_wrong = ~is_checked & (rng.random(len(y)) < 0.3)
y = (y + is_wrong * rng.integers(1, 10, len(y))) % 10

grid = [{"loss": [None, "bounded"], "xi": [-2, -1, 0, np.inf]}, {"xi": ["auto"]}]
net = HypervolumeNetClassifier(xi_schedule="constant", random_state=0)
split = PredefinedSplit(np.where(is_checked, 0, -1))
results = GridSearchCV(net, grid, cv=split, refit=False).fit(X, y).cv_results_
errors = 100 * (1 - results["mean_test_score"])

curves = pd.DataFrame(
    {"cross-entropy": errors[:4], "bounded": errors[4:8]}, index=["−2", "−1", "0", "∞"]
)
ax = curves.plot(marker="o", xlabel="constant ξ", ylabel="error, %", figsize=(6, 3.6))
ax.axhline(errors[8], color="black", linestyle="--", label='xi="auto"')
ax.legend()
plt.tight_layout()

# %%
# The default needs no checked labels. It starts on the mean loss, finds that its
# validation labels are noisy, and goes on from its best epoch with the bounded loss.
net = HypervolumeNetClassifier(random_state=0).fit(X[~is_checked], y[~is_checked])
HypervolumeCurveDisplay.from_estimator(net)
plt.show()
