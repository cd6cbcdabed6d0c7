import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree as ET

import numpy as np
import pytest

from skhv import DomainExplainer, RuleListClassifier

NAME, LEVEL = r"<script>$\bad{$ {{ 1 }}", '"><img src=x> 東京'


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def pictures(self):
        found = (a.partition(",")[2] for a in self.addresses if a.startswith("data:"))
        return [ET.fromstring(base64.b64decode(data)) for data in found]


def awkward(X):
    return X.assign(city=X.city.replace("Oslo", LEVEL)).rename(columns={"u": NAME})


def planted(X):
    return (X[NAME] > 0.5) & (X.city == LEVEL)


def test_the_page_has_each_rule_and_keeps_text_as_text(explain, X, fresh):
    X, fresh = awkward(X), awkward(fresh[:3000])
    explainer = explain(planted, X, np.where(planted(X), "yes", "no"))
    (domain,) = explainer.domains_
    page = Read(
        explainer.to_html(
            fresh, np.where(planted(fresh), "yes", "no"), {"city": "<Town>"}
        )
    )
    assert not page.tags & {"script", "link", "town"}
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert len(page.pictures) == 2
    assert any("東京" in "".join(svg.itertext()) for svg in page.pictures)
    for text in domain.to_sql(), f"{NAME} >", "<Town> = ", "Holds on the later rows":
        assert text in page.text
    assert f"Stability{domain.stability:.2f}" in page.text
    assert "Later rows" not in explainer.to_html()
    assert "No longer holds" in explainer.to_html(
        fresh, np.where(fresh.v > 0.9, "yes", "no")
    )
    with pytest.raises(ValueError, match="labels must be"):
        explainer.to_html(labels={"town": "Town"})


@pytest.mark.parametrize(
    ("params", "title"),
    [
        ({"output": "error"}, "absolute error is high"),
        ({"output": "loss"}, "squared error is high"),
        ({"output": "residual", "goal": "low"}, "residual is low"),
        ({"baseline": lambda X: X.v}, "change in prediction is high"),
        ({"estimator": None}, "y is high"),
        ({"goal": 500, "measure": "uniform"}, "prediction is near 500"),
    ],
)
def test_every_output_has_a_page(X, params, title):
    y = 1000 * X.u - 700 * (X.v > 0.8)
    params = {"estimator": lambda X: 1000 * X.u, "n_domains": 1} | params
    page = Read(DomainExplainer(**params, random_state=0).fit(X, y).to_html(X, y))
    assert f"Where the {title}" in page.text
    assert page.pictures
    assert "e+0" not in page.text


def test_scores_that_the_labels_never_bore_out_get_a_note(explain, X):
    coins = np.where(np.random.default_rng(7).random(len(X)) < 0.5, "yes", "no")
    explainer = explain(lambda X: X.u > 0.8, X, coins)
    assert "may be just average" in explainer.to_html(X, coins)
    assert "just average" not in explainer.to_html(X, np.where(X.u > 0.8, "yes", "no"))


def test_a_page_without_rules_says_so(X):
    with pytest.warns(UserWarning, match="constant"):
        explainer = DomainExplainer(lambda X: 0 * X.u).fit(X)
    assert "No rule was found" in explainer.to_html(X)


@pytest.mark.parametrize("has_model", [False, True])
def test_a_rule_list_has_a_page(scorer, X, has_model):
    X = awkward(X)
    y = np.where(planted(X), "yes", "no")
    rules = RuleListClassifier(
        scorer(planted) if has_model else None, random_state=0
    ).fit(X, y)
    page = Read(rules.to_html(X, y))
    assert rules.to_sql() in page.text
    assert float(re.search(r"is right on ([\d.]+)% \[", page.text)[1]) == pytest.approx(
        100 * rules.score(X, y), abs=0.05
    )
    assert ("Agrees with the model" in page.text) == has_model
    assert "script" not in page.tags
    assert len(page.pictures) == sum(len(rule.conditions) for rule in rules.rules_)
    assert "Without it" in RuleListClassifier.from_dict(rules.to_dict()).to_html()
