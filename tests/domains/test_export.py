import dataclasses
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skhv import Domain, Interval, Levels, OneHot
from skhv.domains._exports.pandas import can_query

AWKWARD = [
    "select",
    "a b",
    'q"q',
    "o'k",
    "x`y",
    "[0]",
    "a.b",
    "größe",
    "名前",
    "50%",
    "@v",
    "a\\",
    "--",
    "#",
    "1",
    "x) or (1",
    "<b>",
]
characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
one_line = st.text(
    st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1, max_size=4
).filter(can_query)
names = st.lists(
    st.sampled_from(AWKWARD) | one_line, min_size=1, max_size=3, unique_by=str.lower
)
if pd.__version__ < "3":  # its query cannot read punctuation between backticks
    names = st.lists(st.sampled_from(["select", "a b", "1"]), min_size=1, unique=True)
times = st.datetimes(
    pd.Timestamp("1900").to_pydatetime(), pd.Timestamp("2200").to_pydatetime()
)
KINDS = {
    # SQLite reads the text of numbers beyond this range inexactly.
    "float64": st.floats(1e-280, 1e280)
    | st.floats(-1, -1e-30)
    | st.sampled_from([0.0, 0.1, 0.1 + 2**-56]),
    "Int64": st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(2**62, 2**62 + 2),
    "datetime64[us]": times
    | times.map(lambda t: t.replace(hour=0, minute=0, second=0, microsecond=0)),
    "object": st.sampled_from(["", *AWKWARD, "a\nb", "NULL"])
    | st.text(characters, max_size=4),
    "boolean": st.booleans(),
}


@st.composite
def cases(draw):
    columns, conditions = {}, {}
    for name in draw(names):
        dtype = draw(st.sampled_from(list(KINDS)))
        values = draw(st.lists(KINDS[dtype], min_size=6, max_size=6))
        columns[name] = (
            pd.Series([*values, None], dtype=dtype)
            .sample(frac=1, random_state=len(columns))
            .array
        )
        missing = draw(st.booleans())
        is_number = dtype in ("float64", "Int64")
        if dtype in ("object", "boolean") or (is_number and draw(st.booleans())):
            exclude = draw(st.booleans())
            levels = values[: draw(st.integers(missing == exclude, 3))]
            conditions[name] = Levels(levels, missing, exclude=exclude)
            continue
        ends = [
            np.datetime64(v) if dtype.startswith("date") else v
            for v in sorted(values[:2])
        ]
        low, high = (end if draw(st.booleans()) else None for end in ends)
        bounded = low is not None or high is not None
        conditions[name] = Interval(
            low, high, missing and bounded, draw(st.booleans()), draw(st.booleans())
        )
    return Domain(conditions), pd.DataFrame(columns)


def by_sqlite(frame, condition):
    def stored(value):
        if pd.isna(value):
            return None
        return (
            str(value)
            if isinstance(value, pd.Timestamp)
            else getattr(value, "item", lambda: value)()
        )

    header = ", ".join('"' + name.replace('"', '""') + '"' for name in frame)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE t ({header})")
        db.executemany(
            f"INSERT INTO t VALUES ({', '.join('?' * frame.shape[1])})",
            [list(map(stored, row)) for row in frame.itertuples(index=False)],
        )
        return [
            row - 1 for (row,) in db.execute(f"SELECT rowid FROM t WHERE {condition}")
        ]


def by_duckdb(frame, condition):
    return [
        row
        for (row,) in duckdb.from_df(frame.assign(row_number=frame.index))
        .filter(condition)
        .select("row_number")
        .fetchall()
    ]


def assert_all_agree(
    domain, frame, engines=((by_sqlite, "sqlite"), (by_duckdb, "duckdb"))
):
    expected = np.flatnonzero(domain.contains(frame)).tolist()
    assert frame.query(domain.to_query()).index.tolist() == expected
    assert np.flatnonzero(domain.contains(pl.from_pandas(frame))).tolist() == expected
    numbered = pl.from_pandas(frame).with_row_index("row number")
    assert numbered.filter(domain.to_polars())["row number"].to_list() == expected
    for engine, dialect in engines:
        assert engine(frame, domain.to_sql()) == expected
        assert engine(frame, domain.to_sql(dialect)) == expected
    assert (
        Domain.from_dict(json.loads(json.dumps(domain.to_dict(), allow_nan=False)))
        == domain
    )


@pytest.mark.filterwarnings("ignore:.*differ from the expected ones only in case")
@settings(max_examples=300)
@given(cases())
def test_every_form_selects_the_same_rows(case):
    assert_all_agree(*case)


@pytest.mark.parametrize("dtype", [int, bool])
def test_one_hot_groups_and_the_empty_rule(dtype):
    frame = pd.DataFrame(np.eye(4)[:, :3], columns=["c_a", "c_b", "c_c"]).astype(dtype)
    domain = Domain({"c": OneHot(["c_a", "c_c"], True, list(frame), dtype is bool)})
    assert domain.contains(frame).tolist() == [True, False, True, True]
    assert_all_agree(domain, frame)
    assert_all_agree(Domain({}), frame)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize("levels", [["c_b"], ["c_a", "c_c"]])
def test_one_hot_groups_exclude(dtype, levels, missing):
    frame = pd.DataFrame(np.eye(4)[:, :3], columns=["c_a", "c_b", "c_c"]).astype(dtype)
    group = OneHot(levels, missing, list(frame), dtype is bool, exclude=True)
    domain = Domain({"c": group})
    assert domain.contains(frame).tolist() == [*~frame.columns.isin(levels), missing]
    assert_all_agree(domain, frame)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    ("levels", "missing", "text", "inside"),
    [
        (["Sat"], False, "day != Sat", [1, 2]),
        (["Sun", "Sat"], False, "day not in {Sat, Sun}", [2]),
        (["Sat"], True, "(day != Sat or missing)", [1, 2, 3]),
        ([], False, "day is not missing", [0, 1, 2]),
    ],
)
def test_every_level_but_the_excluded_is_inside(dtype, levels, missing, text, inside):
    frame = pd.DataFrame({"day": pd.Series(["Sat", "Sun", "nan", None], dtype=dtype)})
    domain = Domain({"day": Levels(levels, missing, exclude=True)})
    assert str(domain) == text
    assert np.flatnonzero(domain.contains(frame)).tolist() == inside
    assert domain.contains(frame[3:]).tolist() == [missing]
    assert_all_agree(domain, frame)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("dialect", [None, "duckdb"])
def test_an_excluded_number_leaves_nan_to_missing(dialect, missing):
    # From polars, DuckDB keeps NaN apart from NULL.
    frame = pl.DataFrame({"code": [1.0, 2.0, np.nan, None], "row": range(4)})
    domain = Domain({"code": Levels([1], missing, exclude=True)})
    assert domain.contains(frame).tolist() == [False, True, missing, missing]
    found = duckdb.from_arrow(frame.to_arrow()).filter(domain.to_sql(dialect))
    assert found.pl()["row"].to_list() == [1, 2, 3][: 1 + 2 * missing]


def test_excluded_objects_query_by_their_text():
    frame = pd.DataFrame({"band": pd.cut([1, 5, np.nan], [0, 3, 7])})
    domain = Domain({"band": Levels(["(0, 3]"], exclude=True, converted=True)})
    assert domain.contains(frame).tolist() == [False, True, False]
    assert frame.query(domain.to_query()).index.tolist() == [1]


@pytest.mark.parametrize("level", ["(0, 3]", "(0.0, 3.0]"])
@pytest.mark.parametrize("edges", [[0, 3, 7], [0, 3, 7.5]])
def test_exports_match_a_bin_however_its_ends_print(level, edges):
    frame = pd.DataFrame({"band": pd.cut([1, 5], edges), "row": [0, 1]})
    domain = Domain({"band": Levels([level])})
    assert frame.query(domain.to_query())["row"].tolist() == [0]
    text = pl.DataFrame({"band": list(map(str, frame["band"])), "row": [0, 1]})
    assert text.filter(domain.to_polars())["row"].to_list() == [0]
    found = duckdb.from_arrow(text.to_arrow()).filter(domain.to_sql())
    assert found.pl()["row"].to_list() == [0]


def test_an_exclusion_must_divide_the_rows():
    with pytest.raises(ValueError, match="levels must be"):
        Levels([], missing=True, exclude=True)
    with pytest.raises(ValueError, match="no row is inside"):
        OneHot(["a", "b"], columns=["a", "b"], exclude=True)


def test_found_domains_export_whole(explain, X):
    X = X.assign(u=X.u.round(1).astype("float32"))
    explainer = explain(
        lambda X: X.u * (X.city > "M") * X.gappy.isna(),
        X,
        np.where(X.flag, "yes", "no"),
    )
    for domain in [*explainer.tradeoff_, explainer.explain_row(X.iloc[0])]:
        assert_all_agree(domain, X)
    with pytest.raises(dataclasses.FrozenInstanceError):
        domain.mean = 1
    with pytest.raises(TypeError):
        domain.conditions["u"] = None


def test_dialects_quote_their_own_way():
    domain = Domain({"a`b": Levels(["\\'"])})
    assert domain.to_sql("mysql") == r"`a``b` = '\\'''"
    assert domain.to_sql("tsql") == r"[a`b] = '\'''"
    with pytest.raises(ValueError, match="dialect"):
        domain.to_sql("excel")


@pytest.mark.parametrize("name", ["a\nb", "\N{MICRO SIGN}g", 0])
def test_names_that_pandas_cannot_query(name):
    with pytest.raises(ValueError, match="cannot name"):
        Domain({name: Interval(0)}).to_query()


FIGURES = {"mean": 0.5, "mean_interval": (0.4, 0.6), "stability": 0.75}
FIGURES |= {"observed_rate": 0.4, "observed_interval": (0.3, 0.5)}
STORED = Domain({"x": Interval(1, 2)}, **FIGURES).to_dict()


def test_figures_survive_json():
    assert STORED["format_version"] == 3
    assert json.loads(json.dumps(STORED)) == STORED
    assert Domain.from_dict(STORED) == Domain({"x": Interval(1, 2)}, **FIGURES)


def test_only_the_first_format_may_lack_the_later_fields():
    stored = Domain({"x": Levels(["a"])}).to_dict()
    del stored["conditions"][0]["exclude"]
    assert Domain.from_dict(stored | {"format_version": 1}).to_sql() == "\"x\" = 'a'"
    with pytest.raises(ValueError, match=r"damaged.*exclude"):
        Domain.from_dict(stored)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "Upgrade"),
        ({"format_version": "1"}, "not a stored Domain"),
        ({"mean": "high"}, "damaged: mean"),
        ({"mean_interval": [1]}, "damaged"),
        ({"coverage": 7}, "damaged: coverage"),
        ({"stability": 1.5}, "damaged: stability"),
        ({"observed_interval": [0.5, 0.3]}, "damaged: observed_interval"),
        ({"extra": 1}, "damaged.*extra"),
        ({"conditions": [3]}, "damaged"),
        ({"conditions": STORED["conditions"] * 2}, "repeated"),
        *(
            ({"conditions": [STORED["conditions"][0] | change]}, "damaged")
            for change in (
                {"low": "__import__('os')"},
                {"low": 3},
                {"missing": 1},
                {"kind": "code"},
            )
        ),
    ],
)
def test_damage_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Domain.from_dict(STORED | change)


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: pd.cut(v, 4),
        lambda v: pd.to_timedelta(v, "D"),
        lambda v: pd.to_datetime(40 * v, unit="D").dt.to_period("M"),
        lambda v: v.map(lambda n: Decimal(n) / 10),
        lambda v: v.astype(object),
        lambda v: (v + 2**62).astype(object),
    ],
)
def test_columns_of_objects_give_rules_that_query(explain, X, convert):
    X = pd.DataFrame({"x": convert(X["count"]).where(X.u < 0.9)})
    high = set(X.x.dropna().drop_duplicates().sort_values().iloc[-2:])
    (domain,) = explain(lambda X: X.x.isin(high), X).domains_
    assert (domain.contains(X) == X.x.isin(high)).all()
    assert X.query(domain.to_query()).equals(X[X.x.isin(high)])
    assert Domain.from_dict(domain.to_dict()) == domain


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("offset", "digits"), [(0, 2), (1.7e9, 0)])
def test_float32_bounds_select_alike_on_new_rows(explain, seed, offset, digits):
    rng, width = np.random.default_rng(seed), 2e5 if offset else 10
    seen, new = (
        pd.DataFrame(
            {"t": (offset + rng.uniform(0, width, n)).round(digits)}, dtype="f4"
        )
        for n in (300, 5000)
    )
    cut = offset + width * rng.uniform(0.2, 0.8)
    for goal in "high", "low":
        domain = explain(lambda X: X.t.astype(float) > cut, seen, goal=goal).domains_[0]
        assert_all_agree(domain, new)


def test_one_value_exports_as_an_equality():
    domain = Domain({"term": Interval(60, 60)})
    assert (domain.to_sql(), domain.to_query()) == ('"term" = 60', "`term` == 60")


@pytest.mark.parametrize("unit", ["D", "h", "ms"])
def test_durations_are_ranges_in_every_form(explain, X, unit):
    X = pd.DataFrame({"wait": pd.to_timedelta(X["count"] * 150, unit).where(X.u < 0.9)})
    cut = pd.Timedelta(1200, unit)
    (domain,) = explain(lambda X: X.wait >= cut, X).domains_
    assert isinstance(domain.conditions["wait"], Interval)
    assert domain.contains(X).tolist() == (X.wait >= cut).tolist()
    # In standard SQL's INTERVAL, DuckDB drops the fraction of a second.
    assert_all_agree(domain, X, [(by_duckdb, "duckdb")] * (unit != "ms"))
    assert by_duckdb(X, domain.to_sql("duckdb")) == X.index[X.wait >= cut].tolist()
    with pytest.raises(ValueError, match="durations"):
        domain.to_sql("sqlite")


def test_far_times_compare_across_units():
    domain = Domain({"t": Interval(np.datetime64("2022-01-01", "ns"))})
    far = pd.DataFrame({"t": np.array(["2021", "2023", "9999-12-31"], "M8[us]")})
    assert domain.contains(far).tolist() == [False, True, True]
    near = pd.DataFrame({"t": np.array(["2023"], "M8[ns]")})
    assert Domain({"t": Interval(high=np.datetime64("9999-12-31"))}).contains(near)[0]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M"])
@pytest.mark.parametrize("side", ["low", "high"])
def test_sqlite_reads_times_in_any_of_its_forms(form, side):
    frame = pd.DataFrame({"t": pd.date_range("2024-02-27", periods=6)})
    domain = Domain({"t": Interval(**{side: frame.t[3]}, high_closed=False)})
    stored = frame.assign(t=frame.t.dt.strftime(form))
    for dialect in None, "sqlite":
        found = by_sqlite(stored, domain.to_sql(dialect))
        assert found == ([3, 4, 5] if side == "low" else [0, 1, 2])


@pytest.mark.parametrize("zone", [None, "UTC", "America/Chicago"])
@pytest.mark.parametrize("separator", [" ", "T"])
@pytest.mark.parametrize("closed", [True, False])
def test_sqlite_is_exact_on_either_side_of_any_time(zone, separator, closed):
    steps = pd.to_timedelta([0, 1, 250_000, 250_001, 10**6, 3600 * 10**6], "us")
    times = pd.Timestamp("2024-03-01 11:00", tz=zone) + steps
    frame = pd.DataFrame({"t": times})
    stored = pd.DataFrame({"t": [time.isoformat(separator) for time in times]})
    for time in times:
        for ends in (time, None), (None, time), (time, time):
            domain = Domain({"t": Interval(*ends, False, closed, closed)})
            expected = np.flatnonzero(domain.contains(frame)).tolist()
            assert by_sqlite(stored, domain.to_sql("sqlite")) == expected


def test_times_with_a_zone_select_alike():
    frame = pd.DataFrame(
        {"t": pd.date_range("2024", periods=24, freq="h", tz="Asia/Tokyo")}
    )
    domain = Domain({"t": Interval(frame.t[12])})
    assert domain.contains(frame).sum() == 12
    assert by_sqlite(frame, domain.to_sql("sqlite")) == list(range(12, 24))
    assert_all_agree(domain, frame, [(by_duckdb, "duckdb")])


def test_dialects_keep_fractions_and_other_scripts():
    domain = Domain({"t": Interval(np.datetime64("2024-03-01T10:00:00.300"))})
    assert domain.to_sql("mysql").endswith("00.300000' AS DATETIME(6))")
    assert domain.to_sql("oracle") == "\"t\" >= TIMESTAMP '2024-03-01 10:00:00.300000'"
    assert Domain({"c": Levels(["東'京"])}).to_sql("tsql") == "[c] = N'東''京'"


def test_polars_takes_nan_for_missing():
    frame = pl.DataFrame({"x": [1.0, np.nan, None, 3.0]})
    for condition in Interval(2), Interval(high=2, missing=True), Levels([], True):
        domain = Domain({"x": condition})
        assert frame.select(domain.to_polars())["inside"].to_list() == [
            *domain.contains(frame)
        ]


def test_one_row_may_be_a_dict_or_a_series():
    domain = Domain({"age": Interval(18, missing=True), "day": Levels(["Sat"])})
    for age, expected in (30, True), (10, False), (None, True):
        row = {"day": "Sat", "age": age, "tags": [1, 2]}
        assert domain.contains(row) is domain.contains(pd.Series(row)) is expected
