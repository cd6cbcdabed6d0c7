import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skhv import Domain, DomainExplainer, Interval, Levels, RuleListClassifier

GRADES = ["poor", "fair", "good", "great", "best"]


@pytest.fixture
def graded(X):
    grade = pd.Categorical.from_codes(X["count"] // 4, GRADES, ordered=True)
    return X.assign(grade=grade, band=pd.cut(X.v, [0, 0.2, 0.5, 0.8, 1]))


def first_rule(explainer):
    return str(explainer.domains_[0]).splitlines()[0]


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (GRADES[2:], "grade >= good"),
        (GRADES[:2], "grade <= fair"),
        (GRADES[1:4], "fair <= grade <= great"),
        (GRADES[4:], "grade = best"),
    ],
)
def test_an_ordered_category_is_a_range(explain, graded, inside, text):
    enums = pl.from_pandas(graded.drop(columns="band")).cast({"grade": pl.Enum(GRADES)})
    for X in graded, enums:
        explainer = explain(
            lambda X: np.isin(X["grade"].to_numpy(), inside), X, max_levels=1
        )
        assert first_rule(explainer) == text
        domain = Domain.from_dict(explainer.domains_[0].to_dict())
        assert str(domain).startswith(text)
        assert domain.contains(X).tolist() == graded.grade.isin(inside).tolist()
    row = graded[graded.grade.isin(inside)].drop(columns="band")[:1]
    assert str(explainer.explain_row(row)).startswith(text)


def test_bins_read_as_numbers(explain, graded):
    explainer = explain(lambda X: X.band.cat.codes.isin([1, 2]), graded)
    assert first_rule(explainer) == "0.2 < band <= 0.8"
    rules = RuleListClassifier(random_state=0).fit(graded[["band"]], graded.v > 0.5)
    assert str(rules).startswith(("if band > 0.5:", "if band <= 0.5:"))


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        ({"grade": ("good", None)}, "grade >= good"),
        ({"grade": ("fair", "great")}, "fair <= grade <= great"),
        ({"band": (0.5, None)}, "band > 0.5"),
        ({"wait": ("36 hours", pd.Timedelta("3D"))}, "36 hours <= wait <= 3 days"),
        ({"code": (2, None)}, "code in {2, 3}"),
    ],
)
def test_a_tuple_is_a_range_on_any_column_with_an_order(
    explain, graded, constraint, text
):
    X = graded.assign(
        wait=pd.to_timedelta(graded.v * 5, "D"),
        code=pd.Categorical(graded["count"] % 4),
    )
    assert first_rule(explain(lambda X: X.u, X, constraints=constraint)).startswith(
        text
    )


def test_an_open_range_needs_an_order(explain, X):
    with pytest.raises(ValueError, match="no order"):
        explain(lambda X: X.u, X, constraints={"city": ("Lima", None)})


def test_the_fewer_levels_are_named(explain, X):
    assert first_rule(explain(lambda X: X.city != "Lima", X)) == "city != Lima"
    two = explain(lambda X: X.city.isin(["Lima", "Oslo"]), X)
    assert first_rule(two) == "city in {Lima, Oslo}"


def test_a_column_of_few_values_is_cut_at_one_of_them(explain, X):
    X = X.assign(term=np.array([12, 36, 60, 84])[X["count"] % 4])
    assert first_rule(explain(lambda X: X.term > 40, X)) == "term >= 60"


@pytest.mark.parametrize("measure", ["uniform", "kde"])
@pytest.mark.parametrize("dtype", ["zone", "arrow", "object", "duration", "sparse"])
def test_made_up_values_are_those_that_the_rule_reads(explain, measure, dtype):
    times = pd.Series(
        pd.date_range("2024-06-01", periods=432, freq="10min", tz="Asia/Tokyo")
    )
    column = {
        "zone": times,
        "arrow": times.astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
        "object": times.astype(object),
        "duration": times - times[0],
        "sparse": pd.Series(np.arange(432.0), dtype="Sparse[float]"),
    }[dtype]
    X = pd.DataFrame({"t": column})
    explainer = explain(
        lambda X: np.asarray(X.t >= column[216], bool), X, measure=measure
    )
    assert explainer.domains_[0].contains(X).sum() == pytest.approx(216, abs=3)
    assert {batch.t.dtype for batch in explainer.estimator.batches} == {X.t.dtype}


def test_integers_beyond_63_bits(explain):
    X = pd.DataFrame({"n": np.arange(400, dtype="u8") + np.uint64(2**63)})
    explainer = explain(lambda X: X.n >= 2**63 + 200, X)
    assert explainer.domains_[0].contains(X).sum() == 200
    for i in 0, 199, 200, 399:
        assert explainer.explain_row(X.iloc[i]).contains(X)[i]
    wide = pl.DataFrame({"n": range(400)}, {"n": pl.Int128})
    found = explain(lambda X: (X["n"] >= 200).to_numpy(), wide).domains_[0]
    assert found.conditions == {"n": Interval(200)}


def test_levels_of_durations_match_in_any_library():
    X = pd.DataFrame({"wait": pd.to_timedelta([1, 2, 3], "D")})
    for text in "2 days 00:00:00", "2 days, 0:00:00":
        domain = Domain({"wait": Levels([text], converted=True)})
        for frame in X, pl.from_pandas(X):
            assert domain.contains(frame).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("label", "figures", "text"),
    [
        ("yes", (0.0312, 0.0298, 0.0327), "0.031 [0.030, 0.033]"),
        ("yes", (0.00031, 0.0003, 0.00033), "0.00031 [0.00030, 0.00033]"),
        ("yes", (0.943, 0.941, 0.945), "0.943 [0.941, 0.945]"),
        ("yes", (0.82, 0.77, 0.86), "0.82 [0.77, 0.86]"),
        (None, (691_234.5, 680_000, 702_000), "691234 [680000, 702000]"),
        (None, (690.0, 690.0, 690.0), "690 [690, 690]"),
    ],
)
def test_figures_keep_their_digits(label, figures, text):
    domain = Domain({}, target_class=label, mean=figures[0], mean_interval=figures[1:])
    assert str(domain).endswith(text)
    assert str(Domain({}, goal=5000, distance=691.2)).endswith("is 691")


def test_later_boxes_tell_something_new(X):
    X = X.assign(
        size=np.exp(X.gappy.fillna(0) + X.u), proxy=lambda X: X["size"] * (1 + X.v / 50)
    )

    def price(X):
        return X["size"] + X.proxy + 12 * (X.city == "Oslo") * X.flag

    domains = DomainExplainer(price, random_state=0).fit(X).domains_
    assert any("city" in domain.conditions for domain in domains)
    assert sum(d.conditions.keys() <= {"size", "proxy"} for d in domains) == 1


def test_both_arms_of_an_l_are_found(explain, X):
    def arms(X):
        return (X.u > 0.8) & (X.v > 0.2) | (X.v > 0.8) & (X.u > 0.2)

    explainer = explain(arms, X)
    assert np.mean(explainer.transform(X).any(axis=1) == arms(X)) > 0.98


def test_bins_match_by_their_ends_and_other_edges_are_refused():
    ages = np.array([10, 30, 50, 70])
    domain = Domain({"age": Levels([pd.Interval(40, 65), "(65, 100]"])})
    for edges in [0, 40, 65, 100], [0.0, 18.0, 40.0, 65.0, 100.0]:
        frame = pd.DataFrame({"age": pd.cut(ages, edges)})
        assert domain.contains(frame).tolist() == [False, False, True, True]
        assert [domain.contains(row) for _, row in frame.iterrows()] == list(ages > 40)
    with pytest.raises(ValueError, match="same edges"):
        domain.contains(pd.DataFrame({"age": pd.cut(ages, [0, 40, 65, 120])}))


def test_numbers_in_another_order_are_listed(explain, X):
    X = X.assign(
        rank=pd.Categorical(X["count"] // 4 + 1, [5, 4, 3, 2, 1], ordered=True)
    )
    assert first_rule(explain(lambda X: X["rank"].isin([1, 2]), X)) == "rank in {1, 2}"
    within = explain(lambda X: X.u, X, constraints={"rank": (2, 4)})
    assert first_rule(within).startswith("rank in {2, 3, 4}")
    assert Domain({"rank": Interval(high=2)}).contains(X).tolist() == list(
        X["count"] < 8
    )


def test_text_that_only_looks_like_bins_is_levels(explain, X):
    cells = np.array(["(1, 3)", "(2, 4)", "(1, 5]", "(2, 6]", "(e, -]"])
    X = X.assign(cell=cells[X["count"] % 5])
    explainer = explain(lambda X: X.cell.isin(cells[[0, 2]]), X)
    assert explainer.domains_[0].conditions == {"cell": Levels(cells[[0, 2]].tolist())}


def test_one_instant_does_not_read_as_a_whole_day():
    instant, day = np.datetime64("1995-10-06", "s"), np.datetime64("1995-10-06")
    assert Interval(instant, instant).describe("t") == "t = 1995-10-06 00:00:00"
    assert Interval(day, day).describe("t") == "t = 1995-10-06"


def test_an_end_that_is_nothing_beside_its_interval_prints_as_zero():
    domain = Domain({}, target_class=1, mean=0.71, mean_interval=(2e-308, 1.0))
    assert "0.71 [0.00, 1.00]" in str(domain)


@pytest.mark.parametrize("estimator", [DomainExplainer, RuleListClassifier])
@pytest.mark.parametrize("heavy", [1, 20])
def test_shares_of_weight_are_not_called_shares_of_rows(estimator, heavy):
    X = pd.DataFrame({"a": np.arange(1000)})
    y = X.a >= 900
    fitted = estimator(random_state=0).fit(X, y, np.where(y, heavy, 1))
    printed = str(getattr(fitted, "domains_", [fitted])[0])
    expected = "10% of rows" if heavy == 1 else "69% of weighted rows"
    assert expected in printed
    page = fitted.to_html()
    assert ("of weighted rows" in page) == ("by its weight" in page) == (heavy > 1)
