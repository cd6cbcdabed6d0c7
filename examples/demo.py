"""Search over ξ and the loss on wrong labels, then explain a model with rules."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import GridSearchCV, PredefinedSplit, train_test_split

from skhv import DomainExplainer, HypervolumeNetClassifier

print("Digits, with 30% of the training labels wrong:")
X, y = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
is_checked = rng.random(len(y)) < 0.4
is_wrong = ~is_checked & (rng.random(len(y)) < 0.3)
y = (y + is_wrong * rng.integers(1, 10, len(y))) % 10

net = HypervolumeNetClassifier(random_state=0)
grid = [{"loss": [None, "bounded"], "xi": [-2, np.inf]}, {"xi": ["auto"]}]
split = PredefinedSplit(np.where(is_checked, 0, -1))
results = GridSearchCV(net, grid, cv=split, refit=False).fit(X, y).cv_results_
for params, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"  {params}: {1 - score:.1%} errors on checked labels")

print("\nBreast cancer, where the network says malignant:")
X, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"})
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
explainer = DomainExplainer(
    net.fit(X_train, y_train), target_class="malignant", threshold=0.9, random_state=0
)
for domain in explainer.fit(X_train, y_train).domains_:
    print(domain)
print("\nThe same rules on the test rows:")
print(explainer.evaluate(X_test, y_test)[["n_rows", "mean", "observed_rate"]].round(2))
