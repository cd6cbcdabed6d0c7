"""
A model in a few rules
======================

A rule list imitates the decisions of a gradient-boosting pipeline, and says how often
the two will agree on new rows.
"""

import matplotlib.pyplot as plt
from loans import make_model

from skhv import RuleListClassifier
from skhv.datasets import make_loans

model = make_model().fit(*make_loans(6000, random_state=0))
X, X_new = make_loans(6000, random_state=1)[0], make_loans(20_000, random_state=2)[0]
rules = RuleListClassifier(model, n_rules=4, random_state=0).fit(X)
print(rules)

# %%
# The same decisions, in a warehouse:
print(rules.to_sql("postgres"))

# %%
# The first few rules do most of the work.
sizes = [1, 2, 3, 4, 6, 8]
lists = [RuleListClassifier(model, n_rules=n, random_state=0).fit(X) for n in sizes]
_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(sizes, [each.fidelity_ for each in lists], "o-", label="fidelity_")
ax.plot(sizes, [each.score(X_new) for each in lists], "o-", label="on 20,000 new rows")
ax.set(xlabel="rules", ylabel="agreement with the model")
ax.legend()
plt.show()
