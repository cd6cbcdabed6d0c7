"""
Domains as features
===================

``transform`` gives a 0/1 column for each box, from which a logistic regression makes a
small scorecard. Give the explainer an *unfitted* model: each fold then fits its own,
and random labels score an AUC of 0.5. A model fitted beforehand has seen the test
folds. The loans are simulated by :download:`loans.py <../../examples/loans.py>`.
"""

import matplotlib.pyplot as plt
import numpy as np
from loans import make_model
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skhv import DomainExplainer
from skhv.datasets import make_loans

X, y = make_loans(4000, random_state=0)
explainer = DomainExplainer(make_model(), target_class="defaulted", random_state=0)
scorecard = make_pipeline(explainer, LogisticRegression())

runs = {
    "gradient boosting": (make_model(), y),
    "scorecard": (scorecard, y),
    "scorecard, random labels": (scorecard, np.random.default_rng(0).permutation(y)),
}
_, ax = plt.subplots(figsize=(7, 2.2), layout="constrained")
for name, (model, labels) in runs.items():
    scores = cross_val_score(model, X, labels, scoring="roc_auc")
    ax.plot(scores, [name] * len(scores), "o", alpha=0.6)
ax.axvline(0.5, color="0.6", linestyle=":")
ax.set(xlabel="AUC of each fold", ylim=(2.5, -0.5))
plt.show()

# %%
scorecard.fit(X, y)
for domain, weight in zip(explainer.domains_, -scorecard[-1].coef_[0], strict=True):
    print(f"{weight:+.1f} to the log-odds of default: {domain}")
