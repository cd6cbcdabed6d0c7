"""
Where a model is wrong
======================

The boxes describe the log loss of a loan model, on rows that it was not trained on. It
is unfitted here, so the explainer cross-fits it.
"""

import matplotlib.pyplot as plt
from loans import make_model

from skhv import DomainDisplay, DomainExplainer
from skhv.datasets import make_loans

X, y = make_loans(6000, random_state=0)
explainer = DomainExplainer(make_model(), output="loss", random_state=0).fit(X, y)
for domain in explainer.domains_:
    print(domain)

# %%
DomainDisplay.from_explainer(explainer)
plt.show()
