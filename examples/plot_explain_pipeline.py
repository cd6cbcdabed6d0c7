"""
Explaining a gradient-boosting pipeline
=======================================

The explainer takes the raw table that the pipeline takes, so its rules name the raw
columns, with their strings and missing values. The loans are simulated by
:download:`loans.py <../../examples/loans.py>`, which plants two risky groups.
"""

import matplotlib.pyplot as plt
from loans import make_model

from skhv import DomainDisplay, DomainExplainer
from skhv.datasets import make_loans

X, y = make_loans(6000, random_state=0)
model = make_model().fit(X, y)
explainer = DomainExplainer(model, target_class="defaulted", random_state=0)
explainer.fit(X, y)

# %%
# Each condition is a bar under its column's histogram.
DomainDisplay.from_explainer(explainer)
plt.show()

# %%
# The first box is one point on a curve of coverage against mean. ``threshold`` picks
# another.
DomainDisplay.from_explainer(explainer, kind="tradeoff")
plt.show()

# %%
# The figures hold on new rows.
explainer.evaluate(*make_loans(20_000, random_state=1)).drop(
    columns=["target_class", "rule"]
).round(2)

# %%
# A rule goes into a warehouse query as it is.
print(explainer.domains_[0].to_sql("postgres"))
