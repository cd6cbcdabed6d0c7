"""
Constraints, one row's reason, and its recourse
===============================================

A constraint fixes part of a rule, and the search completes it. The loans are simulated
by :download:`loans.py <../../examples/loans.py>`.
"""

import matplotlib.pyplot as plt
from loans import make_model

from skhv import DomainDisplay, DomainExplainer
from skhv.datasets import make_loans

X, y = make_loans(6000, random_state=0)
model = make_model().fit(X, y)
explainer = DomainExplainer(
    model, target_class="defaulted", n_domains=1, random_state=0
)

explainer.set_params(constraints={"housing": "own", "age": (18, 50)})
print(explainer.fit(X, y).domains_[0])

# %%
# A lender who declines from a score of 0.2 needs the reason for a decline, although
# ``predict`` says that this applicant will repay.
score = model.predict_proba(X)[:, 0]
applicant = X[(score > 0.35) & (score < 0.45) & (X["debt_ratio"] > 0.5)].head(1)
print(model.predict(applicant), model.predict_proba(applicant).round(2))

explainer.set_params(constraints=None, decision_threshold=0.2).fit(X, y)
reason = explainer.explain_row(applicant)
print(reason)

# %%
DomainDisplay.from_explainer(explainer, domains=reason, row=applicant)
plt.show()

# %%
# What would get the loan approved, if only these columns can change?
changes = explainer.recourse(applicant, {"debt_ratio": (0.2, None), "income": None})
print(*changes, sep="\n")

DomainDisplay.from_explainer(
    explainer,
    kind="scatter",
    domains=changes,
    row=applicant,
    features=["debt_ratio", "income"],
)
plt.show()
