import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

from skhv import Domain, DomainDisplay, DomainExplainer, Levels
from skhv._data.column import Column
from skhv.domains._plots.scale import Scale

NAME, LEVEL = r"_$\bad{$ <script>", "$x^$ <img src=1>"


@pytest.fixture
def explainer(explain, X):
    X = pd.DataFrame(
        {
            NAME: X.gappy,
            "city": X.city.replace("Oslo", LEVEL),
            "day": pd.to_datetime(X["count"], unit="D"),
        }
    )
    return explain(
        lambda X: ~(X[NAME] < 0) & (X.city == LEVEL) & (X.day < "1970-01-15"), X
    )


def test_html_escapes_the_users_text(explainer):
    pages = (
        explainer._repr_html_(),
        explainer._repr_mimebundle_()["text/html"],
        explainer.domains_[0]._repr_html_(),
    )
    for page in pages:
        assert "&lt;script&gt;" in page
        assert "coverage without it" in page
        assert "<script" not in page
        assert "<img" not in page
    assert "DomainExplainer" in DomainExplainer(None)._repr_html_()


@pytest.mark.parametrize("kind", ["bars", "tradeoff", "scatter"])
def test_pictures_use_the_given_axes_and_keep_text_as_text(explainer, kind):
    ax = pyplot.subplots()[1]
    display = DomainDisplay.from_explainer(explainer, kind=kind, ax=ax)
    display.figure_.canvas.draw()
    assert display.ax_ is ax
    assert display.artists_
    assert kind == "tradeoff" or any(
        NAME in text.get_text() for text in ax.findobj(Text)
    )


def test_what_is_drawn_is_the_box(explain, X):
    explainer = explain(lambda X: X.u.between(0.2, 0.6) & X["count"].between(5, 9), X)
    (outline,) = DomainDisplay.from_explainer(
        explainer, X, kind="scatter", features=["u", "count"]
    ).artists_
    assert outline.get_xy().min(axis=0).tolist() == [0.2, 4.5]
    assert outline.get_xy().max(axis=0).tolist() == [0.6, 9.5]
    (bar,) = DomainDisplay.from_explainer(explainer, features=["count"]).artists_
    assert np.unique(bar.get_paths()[0].vertices[:, 0]).tolist() == [0.25, 0.5]
    (curve,) = DomainDisplay.from_explainer(explainer, kind="tradeoff").artists_
    assert list(curve.get_xdata()) == [box.coverage for box in explainer.tradeoff_]
    with pytest.raises(ValueError, match="pass X"):
        DomainDisplay.from_explainer(explainer, features=["v"])


def test_the_bars_show_the_score_where_the_other_conditions_hold(explain, X):
    def planted(X):
        return (X["count"] > 9) & (X.city == "Oslo")

    explainer = explain(planted, X)
    y = np.where(planted(X), "yes", "no")
    display = DomainDisplay.from_explainer(explainer, X, y, features=["count"])
    score, _, observed = display.ax_.lines
    for line in score, observed:
        x, depth = line.get_xydata().T
        assert np.nanmax(depth[x > 0.5]) < np.nanmin(depth[x < 0.5])
    assert {"0.00", "1.00"} <= {text.get_text() for text in display.ax_.texts}


def test_a_scatter_marks_a_rule_on_other_columns_and_does_not_outline_it(explain, X):
    explainer = explain(lambda X: (X.u > 0.8) | (X["count"] > 17), X)
    second = explainer.domains_[1]
    display = DomainDisplay.from_explainer(
        explainer, X, kind="scatter", domains=second, features=["v", "gappy"]
    )
    assert not display.artists_
    assert (
        np.count_nonzero(display.ax_.collections[0].get_linewidths())
        == second.contains(X).sum()
    )
    assert display.ax_.get_legend().get_texts()[0].get_text().startswith("1: ")


def test_colours_separate_rare_scores(explain, X):
    explainer = explain(lambda X: 0.002 * X.v + 0.3 * X.u**40, X)
    points = DomainDisplay.from_explainer(explainer, kind="scatter").ax_.collections[0]
    assert points.norm(np.ma.median(points.get_array())) > 0.15


def test_levels_keep_their_order_and_thousands_stay_few(explain, X):
    days = ["Mon", "Tue", "Wed", "Thu", "Fri"]
    X = X.assign(
        day=pd.Categorical.from_codes(X["count"] % 5, days),
        id=pd.Categorical((X.v * 2000).astype(int).astype(str) + "x"),
    )
    explainer = explain(lambda X: X.day == "Wed", X)
    ax = DomainDisplay.from_explainer(
        explainer, X, kind="scatter", features=["day", "id"]
    ).ax_
    assert [label.get_text() for label in ax.get_xticklabels()] == days
    assert len(ax.get_yticklabels()) == 21


def test_an_exclusion_is_drawn_over_the_other_levels(explain, X):
    explainer = explain(lambda X: X.city == "Oslo", X)
    box = Domain({"city": Levels(["Lima", "Rome"], exclude=True)}, mean=0.5)
    (bar,) = DomainDisplay.from_explainer(explainer, X, domains=box).artists_
    middles = [np.unique(path.vertices[:, 0]).mean() for path in bar.get_paths()]
    # Kyiv, Oslo and Pune, of five cities in alphabetical order.
    assert middles == pytest.approx([0.1, 0.5, 0.7])


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([0, 1, 2, 3, 4, 5, np.nan], [0, 2, 3, 9]),
        ([0.0, 0.5, 1.5, 2.0, np.nan], [0.5]),
        (["a", "b", "c", None], ["b", "unseen"]),
        ([*(f"level {i}" for i in range(60)), None], ["level 7", "unseen"]),
    ],
)
def test_a_row_is_drawn_inside_levels_if_it_is_inside(values, levels, missing, exclude):
    column = Column.from_array(np.array(values))
    condition = Levels(levels, missing, exclude=exclude)
    scale = Scale.of("x", column, [condition])
    places, spans = scale.place(np.random.default_rng(0)), scale.spans(condition)
    drawn = [any(low <= place <= high for low, high in spans) for place in places]
    assert drawn == condition.mask(column, "x").tolist()


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        (
            {"observed_rate": 0.82, "observed_interval": (0.77, 0.86)},
            "10% of rows; observed rate: 0.82 [0.77, 0.86] (overall 0.15)",
        ),
        ({"observed_rate": 0.82}, "10% of rows; observed rate: 0.82 (overall 0.15)"),
        ({}, "10% of rows"),
        ({"coverage": 0.0}, "0% of rows"),
        ({"overall_rate": None}, "10% of rows"),
    ],
)
def test_the_observed_rate_as_text(figures, text):
    usual = {"target_class": "yes", "coverage": 0.1, "overall_rate": 0.15}
    assert str(Domain({}, **usual | figures)) == f"all rows\n  {text}"


def test_stability_is_in_the_html_only():
    assert "stability 0.00" in Domain({}, stability=0.0)._repr_html_()
    assert "stability" not in Domain({})._repr_html_()
    assert "stability" not in str(Domain({}, stability=0.8))


def test_without_matplotlib_the_extra_is_named(explainer, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"skhv\[plot\]"):
        DomainDisplay.from_explainer(explainer)


def test_rules_whose_numbers_are_ten_apart_differ_in_colour():
    domains = [Domain({"a": Levels([level])}) for level in "xy"]
    column = Column.from_array(np.array(["x", "y"]))
    display = DomainDisplay(
        domains=domains, tradeoff=[], columns={"a": column}, outputs={}, numbers=[0, 10]
    ).plot()
    assert len({tuple(bar.get_facecolor()[0]) for bar in display.artists_}) == 2
