"""Rules on parsed text, date parts and words select the same rows in every export."""

import json
import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

from skhv import Domain, DomainExplainer, Interval, Levels, RuleListClassifier

ROW_COUNT = 240
RNG = np.random.default_rng(0)
TIMES = pd.Series(
    pd.Timestamp("2023-01-01")
    + pd.to_timedelta(RNG.integers(800 * 1440, size=ROW_COUNT), "min")
).mask(np.arange(ROW_COUNT) % 17 == 0)
AMOUNTS = pd.Series(RNG.normal(500, 3000, ROW_COUNT).round(2)).mask(TIMES.isna())
NEW_YORK = TIMES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
CUTOFF = pd.Timestamp("2024-02-10 07:30")


def format_amounts(format_amount):
    return AMOUNTS.map(format_amount, na_action="ignore")


NUMBER_COLUMNS = {
    "thousands": format_amounts("{:,.2f}".format),
    "accounting": format_amounts(lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})"),
    "german": format_amounts(lambda v: f"{v:_.2f} €".translate({46: ",", 95: "."})),
    "unit_with_marker": format_amounts("{:.2f} kg".format).fillna("n/a"),
}
# Each column, its wall-clock times, and the exports that must refuse it.
TIME_COLUMNS = {
    "naive": (TIMES, TIMES, []),
    "named_zone": (NEW_YORK, NEW_YORK, ["sqlite parts", "mysql parts"]),
    "utc": (TIMES.dt.tz_localize("UTC"), TIMES, []),
    "iso": (TIMES.dt.strftime("%Y-%m-%dT%H:%M:%S"), TIMES, []),
    "iso_offset": (
        NEW_YORK.map(pd.Timestamp.isoformat, na_action="ignore"),
        NEW_YORK,
        ["mysql range"],
    ),
    **{
        pattern: (TIMES.dt.strftime(pattern), TIMES, ["sqlite", "default", *refusals])
        for pattern, refusals in [
            ("%d-%m-%Y %H:%M", []),
            ("%m/%d/%Y %I:%M:%S %p", []),
            ("%a, %d %B %Y %H:%M", []),
            ("%d-%b-%y %H:%M", ["pandas"]),
            ("%Y-%m-%d %H:%M:%S UTC", []),
        ]
    },
}
PART_CONSTRAINTS = {
    "hour(c)": ((22, 3), lambda t: (t.hour >= 22) | (t.hour <= 3)),
    "weekday(c)": (["Sun", "Mon"], lambda t: t.day_of_week.isin([6, 0])),
    "day(c)": ((25, None), lambda t: t.day >= 25),
    "month(c)": ([2, 12, None], lambda t: t.month.isin([2, 12]) | t.month.isna()),
}
TEXTS = [
    *("engine", "No. 2 ENGINE, left", "engines", "re-engine.", "engine_2", "engineé"),
    *("a\nEngine\nb", "ENGİNE", "“engine”", "engine😀", "2engine", "", None, "Café's"),
    *(
        "CAFÉ",
        "cafe",
        "cafés",
        "ПЛОХО!",
        "неплохо",
        "'; DROP TABLE t; --",
        "οδός",
        "ΟΔΌΣ",
    ),
]
WORD_ROWS = {
    "engine": [0, 1, 3, 4, 6, 7, 8, 9],
    "café": [13, 14],
    "плохо": [17],
    "οδός": [20, 21],
}


def select_with_pandas(frame, domain):
    return frame.query(domain.to_query()).index.tolist()


def select_with_polars(frame, domain):
    return pl.from_pandas(frame.reset_index()).filter(domain.to_polars())["index"]


def select_with_duckdb(frame, domain, dialect="duckdb"):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        rows = connection.from_df(frame.reset_index()).filter(domain.to_sql(dialect))
        return [row[0] for row in rows.select("index").fetchall()]


def select_with_default_sql(frame, domain):
    return select_with_duckdb(frame, domain, None)


def select_with_sqlite(frame, domain):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("t", connection)
        query = f'SELECT "index" FROM t WHERE {domain.to_sql("sqlite")}'
        return [row[0] for row in connection.execute(query)]


def select_with_dict(frame, domain):
    restored = Domain.from_dict(json.loads(json.dumps(domain.to_dict())))
    assert restored == domain
    return np.flatnonzero(restored.contains(frame))


EXPORTS = {
    "pandas": select_with_pandas,
    "polars": select_with_polars,
    "duckdb": select_with_duckdb,
    "default": select_with_default_sql,
    "sqlite": select_with_sqlite,
    "dict": select_with_dict,
}


@pytest.fixture(params=EXPORTS)
def export(request):
    return request.param


def create_domain(column, constraints):
    """Return a frame of one column, and the domain that has only these constraints."""
    frame = column.to_frame("c")
    explainer = DomainExplainer(
        lambda X: np.zeros(len(X)), constraints=constraints, random_state=0
    )
    with pytest.warns(UserWarning, match="constant"):
        explainer.fit(frame)
    space = explainer._state.features
    return frame, Domain(
        space.constraints, **space.get_domain_fields(space.constraints)
    )


def check_export(export, frame, domain, expected, is_refused=False):
    assert domain.contains(frame).tolist() == list(expected)
    if is_refused:
        name = {"default": "None", "pandas": "DataFrame.query"}.get(export, export)
        with pytest.raises(ValueError, match=name):
            EXPORTS[export](frame, domain)
    else:
        assert sorted(EXPORTS[export](frame, domain)) == list(np.flatnonzero(expected))


@pytest.mark.parametrize("name", NUMBER_COLUMNS)
def test_numbers_as_text(export, name):
    constraint = Interval(-1200.5, 1500, missing=True)
    frame, domain = create_domain(NUMBER_COLUMNS[name], {"c": constraint})
    check_export(export, frame, domain, AMOUNTS.between(-1200.5, 1500) | AMOUNTS.isna())


def test_missing_marker_that_fit_did_not_see(export):
    _, domain = create_domain(NUMBER_COLUMNS["thousands"], {"c": (None, 1000)})
    frame = pd.DataFrame({"c": ["N/A", "", "5.00", "1,005.00"]})
    check_export(export, frame, domain, [False, False, True, False])


def test_hour_is_unchanged_by_later_conversion_of_zone():
    _, domain = create_domain(TIMES.dt.strftime("%FT%TZ"), {"hour(c)": (20, 23)})
    in_tokyo = TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").to_frame("c")
    assert domain.contains(in_tokyo).tolist() == list(TIMES.dt.hour >= 20)


@pytest.mark.parametrize("name", TIME_COLUMNS)
def test_time_range_is_in_zone_of_column(export, name):
    column, times, refusals = TIME_COLUMNS[name]
    frame, domain = create_domain(column, {"c": (CUTOFF, None)})
    is_refused = export in refusals or f"{export} range" in refusals
    check_export(
        export, frame, domain, times.dt.tz_localize(None) >= CUTOFF, is_refused
    )


@pytest.mark.parametrize("name", TIME_COLUMNS)
def test_date_parts_are_in_zone_of_column(export, name):
    column, times, refusals = TIME_COLUMNS[name]
    is_refused = export in refusals or f"{export} parts" in refusals
    for part, (constraint, is_inside) in PART_CONSTRAINTS.items():
        frame, domain = create_domain(column, {part: constraint})
        check_export(export, frame, domain, is_inside(times.dt), is_refused)


def test_date_part_at_fixed_offset(export):
    column = TIMES.dt.tz_localize("UTC").dt.tz_convert("-03:30")
    frame, domain = create_domain(column, {"hour(c)": (9, 11)})
    if export in ("polars", "duckdb", "default"):  # they store no such zone
        frame["c"] = column.dt.tz_convert("UTC")
    check_export(export, frame, domain, column.dt.hour.between(9, 11))


@pytest.mark.parametrize("pattern", ["%H:%M", "%I:%M %p"])
def test_hour_of_time_of_day(export, pattern):
    frame, domain = create_domain(TIMES.dt.strftime(pattern), {"hour(c)": (13, 17)})
    is_refused = export in ("sqlite", "default")
    check_export(export, frame, domain, TIMES.dt.hour.between(13, 17), is_refused)


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b %Y", "%m/%Y"])
def test_months_as_text(export, pattern):
    frame, domain = create_domain(
        TIMES.dt.strftime(pattern), {"c": ("2024-03-01", None)}
    )
    is_refused = export in ("sqlite", "default")
    check_export(export, frame, domain, TIMES >= "2024-03-01", is_refused)


@pytest.mark.parametrize("word", WORD_ROWS)
@pytest.mark.parametrize("contains", [True, False])
def test_words(export, word, contains):
    frame = pd.DataFrame({"c": TEXTS})
    domain = Domain({f'c contains "{word}"': Levels([contains])})
    check_export(export, frame, domain, frame.index.isin(WORD_ROWS[word]) == contains)


@given(st.lists(st.text("abAB1é É_-.'\n", max_size=6), min_size=1, max_size=20))
def test_word_matches_regular_expression_and_engines(texts):
    frame = pd.DataFrame({"c": texts})
    expected = ["ab" in re.findall(r"[^\W_]+", text.lower()) for text in texts]
    for name in "sqlite", "polars":
        check_export(name, frame, Domain({'c contains "ab"': Levels([True])}), expected)


@pytest.mark.parametrize(
    "dialect",
    ["postgres", "mysql", "bigquery", "snowflake", "spark", "trino", "oracle"],
)
def test_sql_of_other_dialects_parses(dialect):
    conditions = {
        "hour(t)": Interval(20),
        "weekday(t)": Levels(["Sat"]),
        'c contains "engine"': Levels([False]),
    }
    parsed = sqlglot.parse_one(Domain(conditions).to_sql(dialect), dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {"t", "c"}


def test_unsupported_dialect_is_named():
    with pytest.raises(ValueError, match=r"'tsql' cannot express.*engine"):
        Domain({'c contains "engine"': Levels([True])}).to_sql("tsql")


def test_mysql_literal_has_no_offset():
    domain = Domain({"t": Interval(pd.Timestamp("2024-01-01 09:00", tz="Asia/Tokyo"))})
    assert domain.to_sql("mysql") == "`t` >= CAST('2024-01-01 00:00:00' AS DATETIME(6))"


def test_spark_variables_are_not_substituted():
    sql = Domain({"c": Levels(["a${env:HOME}"])}).to_sql("spark")
    assert sql == "`c` = CONCAT('a$', '{env:HOME}')"
    with pytest.raises(ValueError, match="'spark' cannot express"):
        Domain({"${c}": Interval(1)}).to_sql("spark")


def test_tsql_has_no_boolean_literals():
    X = pd.DataFrame({"flag": np.arange(100) < 30})
    sql = RuleListClassifier(random_state=0).fit(X, X.flag).to_sql("tsql")
    assert sql.split() == [
        "CASE",
        "WHEN",
        "[flag]",
        "=",
        "1",
        "THEN",
        "1",
        "ELSE",
        "0",
        "END",
    ]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Levels([], missing=True), [1, 2]),
        (Interval(), [0, 3]),
        (Levels([1.0], exclude=True), [3]),
        (Interval(2, missing=True), [1, 2, 3]),
    ],
)
def test_query_counts_arrow_nan_as_missing(condition, expected):
    values = pl.DataFrame({"c": [1.0, np.nan, None, 2.0]})
    frame = values.to_pandas(use_pyarrow_extension_array=True)
    check_export("pandas", frame, Domain({"c": condition}), frame.index.isin(expected))
