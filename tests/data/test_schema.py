"""The kind that is inferred for a column, and how its values are read afterwards."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skhv._data.column import Column
from skhv._data.column_spec import Kind
from skhv._data.date_parts import DATE_PARTS
from skhv._data.reading import as_table
from skhv._data.schema import Schema
from skhv._data.words import WordIndex, build_word_matrix

RNG = np.random.default_rng(0)
AMOUNTS = RNG.lognormal(7, 3, 200).round(2) * RNG.choice([1, 1, -1], 200)
TIMES = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(10**6, size=200), "m")
WORDS = ["engine", "bird", "struck", "left", "wing", "no", "damage", "found"]


def infer_schema(values, categorical_features=None, text_features="auto"):
    table = as_table(pd.DataFrame({"c": values}))
    schema = Schema.infer(table, categorical_features, text_features)
    schema.warn_about_columns([0], for_rules=True)
    return schema


def read_values(schema, values, library=pd):
    column = schema.conform(as_table(library.DataFrame({"c": values}))).column(0)
    return [column.item(row) for row in range(len(values))]


def swap_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBER_SPELLINGS = {
    "plain": repr,
    "exponent": "{:.15e}".format,
    "thousands": "{:,.2f}".format,
    "padded": "  {:,.2f} ".format,
    "plus": "{:+.2f}".format,
    "decimal comma": lambda v: swap_marks(f"{v:.2f}"),
    "german": lambda v: swap_marks(f"{v:,.2f}") + " €",
    "french": lambda v: f"{v:,.2f}".replace(",", "\u202f").replace(".", ","),
    "swiss": lambda v: f"CHF {v:,.2f}".replace(",", "'"),
    "sign after currency": "${:,.2f}".format,
    "sign before currency": lambda v: f"{'-' * (v < 0)}R${abs(v):,.2f}",
    "currency code": "USD {:,.2f}".format,
    "accounting": lambda v: f"$({-v:,.2f})" if v < 0 else f"$ {v:,.2f} ",
    "unicode minus": lambda v: f"{v:.2f}".replace("-", "−"),
    "percent": "{:.2f}%".format,
    "unit": "{:.2f} km/h".format,
}


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("spelling", NUMBER_SPELLINGS)
def test_numbers_as_text_are_parsed(spelling, library):
    texts = [*map(NUMBER_SPELLINGS[spelling], AMOUNTS.tolist()), None, "", "N/A"]
    schema = infer_schema(texts)
    assert schema.get_kind("c") is Kind.NUMBER
    assert read_values(schema, texts, library) == [*AMOUNTS, None, None, None]
    assert read_values(schema, texts[:1], library) == [AMOUNTS[0]]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.booleans())
def test_grouped_cents_round_trip(cents, is_german):
    texts = [f"{value / 100:,.2f}" for value in [*cents, 1]]
    texts = list(map(swap_marks, texts)) if is_german else texts
    assert read_values(infer_schema(texts), texts)[:-1] == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234", "567", "12,345,678"], [1234, 567, 12345678]),
        (["1,234", "567"], [1234, 567]),
        (["1,23,456", "1,000"], [123456, 1000]),
        (["0,567", "1,234"], [0.567, 1.234]),
        (["0.567", "1.234", "2"], [0.567, 1.234, 2]),
        (["1.5 days", "1 day"], [1.5, 1]),
        (["1,5", 2.25, 3], [1.5, 2.25, 3]),
    ],
)
def test_separator_is_resolved_by_other_values(texts, expected):
    assert read_values(infer_schema(texts), texts) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y", "%d/%m/%y"),
        *("%m/%d/%Y %I:%M %p", "%d-%m-%Y %H:%M", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"),
        *("%y-%m-%d", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m", "%b-%y", " %Y-%m-%d "),
    ],
)
def test_times_as_text_are_parsed(pattern):
    texts = TIMES.strftime(pattern).tolist()
    schema = infer_schema(texts)
    expected = [dt.datetime.strptime(text, pattern) for text in texts]
    assert read_values(schema, texts) == expected
    assert read_values(schema, texts[5:6]) == expected[5:6]


def test_spreadsheet_dates_among_text_are_parsed():
    values = [*TIMES[:50].floor("D"), *TIMES[50:].strftime("%d/%m/%Y")]
    assert read_values(infer_schema(values), values) == list(TIMES.floor("D"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024'.*ambiguous.*%m/%d/%Y.*%d/%m/%Y"),
        (["1,234", "5,678"], "ambiguous: '1,234' is read as 1234"),
        ([*map(str, AMOUNTS), "?", "<5"], "'<5', '\\?'.* read as missing.*to_numeric"),
        ([f"{n} {'kg' * (n % 2)}g"[:8] for n in range(90)], "'c'.*pandas.to_numeric"),
        (
            [f"{n} days 04:00:00" for n in range(60)] * 12,
            "'0 days 04:00:00'.*timedelta",
        ),
        ([f"{n}h {n % 7}m" for n in range(60)], "'c'.*'0h 0m'"),
        (list(map(str, range(60))), "whole numbers as text.*pandas.to_numeric"),
        ([f"C{n}" for n in range(60)], "read as an identifier.*'C0'"),
        (["rent", "Rent ", "own"], "'Rent ', 'rent'.*different levels"),
        (["01/31/45", "01/31/58", "01/31/92"], "'01/31/45'.*century is ambiguous"),
        ([n / 90 if n % 3 else f"{n}.5%" for n in range(90)], "'0.5%'.*no one format"),
        ([f"{'PC ' * (n % 4 == 0)}{n}" for n in range(1000, 1090)], "'c'.*'1001'"),
    ],
)
def test_doubtful_column_gets_warning_unless_declared(values, message):
    with pytest.warns(UserWarning, match=message):
        infer_schema(values)
    assert infer_schema(values, ["c"]).get_kind("c") is Kind.CATEGORY


@pytest.mark.filterwarnings("ignore:The column 'c' is read as an identifier")
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{n:05d}" for n in range(90, 190)], Kind.CODE),
        (["36 months", "60 months"] * 20, Kind.CODE),
        (["1", "2", "3+"] * 20, Kind.CODE),
        ([f"Store {n}" for n in range(40)] * 10, Kind.CATEGORY),
        (
            ["I strongly agree with this", "I do not agree with this"] * 50,
            Kind.CATEGORY,
        ),
        ([f"{a} {b}" for a in WORDS for b in WORDS], Kind.IDENTIFIER),
        ([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(60)], Kind.IDENTIFIER),
        ([" ".join(RNG.choice(WORDS, 3)) for _ in range(60)], Kind.TEXT),
        ([" ".join(RNG.choice(WORDS, 6)) for _ in range(60)] * 20, Kind.TEXT),
        (["1.2.10", "3.11.14", "3.12.15", "10.4.13"] * 20, Kind.CATEGORY),
        (["2008-09", "2009-10", "2010-11"] * 20, Kind.CATEGORY),
        (["10.100.200.101", "192.168.100.200"] * 20, Kind.CATEGORY),
        ([f"Jan {day}" for day in range(10, 32)] * 20, Kind.CATEGORY),
        ([True, None, False], Kind.BOOLEAN),
        (TIMES.time, Kind.TIME_OF_DAY),
        (TIMES.to_period("Q"), Kind.PERIOD),
        ([np.nan, np.nan], Kind.EMPTY),
        ([np.nan, 1.0], Kind.NUMBER),
    ],
)
def test_kind(values, kind):
    assert infer_schema(values).get_kind("c") is kind


def test_column_of_lists_gets_warning():
    with pytest.warns(UserWarning, match="'c' holds lists or dicts"):
        assert infer_schema([["a"], []]).get_kind("c") is Kind.OPAQUE


def test_text_features_overrides_inference():
    sentences = [" ".join(RNG.choice(WORDS, 6)) for _ in range(20)]
    assert infer_schema(sentences, text_features=None).get_kind("c") is Kind.CATEGORY
    assert infer_schema(WORDS, text_features=["c"]).get_kind("c") is Kind.TEXT
    with pytest.raises(ValueError, match=r"\['c'\] are in both"):
        infer_schema(WORDS, ["c"], ["c"])


@pytest.mark.parametrize(
    ("fitted", "later", "expected"),
    [
        ([1.5, 2.5], ["$1,200.50"], [1200.5]),
        (["1,200.50"], ["1.200,75"], [1200.75]),
        (["12.5 kg"], [3.5], [3.5]),
        (["2024-01-31"], ["2024/02/01"], [dt.datetime(2024, 2, 1)]),
        (["31/01/2024"], ["01/02/2024"], [dt.datetime(2024, 2, 1)]),
        (TIMES, ["Feb 1, 2024"], [dt.datetime(2024, 2, 1)]),
        (
            ["31/01/2024"],
            ["2024-02-01", "25/07/2024"],
            [dt.datetime(2024, 2, 1), dt.datetime(2024, 7, 25)],
        ),
        (["rent", "own"], [" RENT", "Own", "new"], ["rent", "own", "new"]),
        (["007", "012"], ["7", "12"], ["007", "012"]),
        (["007", "012"], [7, 12], ["007", "012"]),
    ],
)
def test_other_unambiguous_spelling_is_converted_after_fit(fitted, later, expected):
    assert read_values(infer_schema(fitted), later) == expected


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (["2024-01-31"], "01/02/2024"),
        (["12.5 kg"], "12.5 lb"),
        (["$12.50"], "€12.50"),
        (["12.5%"], "0.125"),
        (["12.5%"], 0.125),
        ([1.5], "12%"),
        ([1.5], "much"),
        (["1.5"], "<5"),
    ],
)
def test_other_unit_or_ambiguous_spelling_is_error_after_fit(fitted, later):
    with pytest.raises(ValueError, match="column 'c'") as error:
        read_values(infer_schema(fitted), [later])
    assert repr(later) in str(error.value)


def test_new_placeholder_gets_warning_after_fit():
    with pytest.warns(UserWarning, match="'c'.*'unknown'.*read as missing"):
        assert read_values(infer_schema(["1.5"]), ["unknown", "2"]) == [None, 2]


def test_new_identifiers_get_no_warning_after_fit():
    with pytest.warns(UserWarning, match="read as an identifier"):
        schema = infer_schema([f"C{n}" for n in range(60)] * 2)
    later = [f"D{n}" for n in range(60)]
    assert read_values(schema, later) == later


def test_months_offer_no_weekday_or_day():
    texts = TIMES.strftime("%Y-%m")
    schema = infer_schema(texts)
    table = schema.conform(as_table(pd.DataFrame({"c": texts})))
    assert [part.name for part in schema.list_date_parts(table, 0)] == ["month(c)"]


def test_code_that_is_not_a_number_gets_warning_after_fit():
    spec = infer_schema(["1", "2"] * 9).get_spec(0)
    column = Column.from_objects(["3", "A4"], infer=False)
    with pytest.warns(UserWarning, match="'c'.*'A4'.*read as missing"):
        assert spec.read_numbers(column, "c").item(0) == 3


def test_format_is_checked_on_rows_outside_sample():
    table = as_table(pd.DataFrame({"c": ["01/02/2024"] * 999 + ["13/02/2024"]}))
    schema = Schema.infer(table, None, "auto", max_rows=10)
    assert schema.get_spec(0).text_format.pattern == "%d/%m/%Y"


@given(st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)))
def test_date_parts_match_datetime(time):
    expected = {
        "hour": time.hour,
        "weekday": time.weekday(),
        "day": time.day - 1,
        "month": time.month - 1,
        "fractional_hour": time.hour,
        "day_of_year": time.timetuple().tm_yday - 1,
    }
    times = np.array([time], "M8[us]")
    assert {name: int(part(times)[0]) for name, part in DATE_PARTS.items()} == expected


@given(st.lists(st.none() | st.text("abAİΣé -\n", max_size=8), min_size=1))
def test_word_index_matches_word_matrix(texts):
    column = Column.from_objects(texts, infer=False)
    matrix, words = build_word_matrix(column)
    index = WordIndex(column)
    found = np.array([index.find_rows(word) for word in words]).reshape(-1, len(texts))
    assert_array_equal(found.T, matrix.toarray())
