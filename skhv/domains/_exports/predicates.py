"""A rule as predicates on its features, joined by "and" and "or"."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress

from skhv._data.date_parts import WEEKDAYS
from skhv._data.features import DatePart, Feature, OneHotGroup, RawColumn, Word
from skhv._data.words import WORD_CHARACTERS
from skhv._typing import Name
from skhv.domains._rules.conditions import Condition, Conditions, Levels, Predicate

Features = Mapping[Name, Feature]
# Predicates that must all hold, each with the feature that it tests.
Conjunction = list[tuple[Predicate, Feature]]
# Forms that Python's lower converts to a letter, and some engines do not.
_OTHER_FORMS = {"ς": "σ", "ß": "ẞ"}


def list_alternatives(condition: Condition, feature: Feature) -> Iterator[Conjunction]:
    """Yield the ways to meet a condition.

    A word has the operator ``contains`` or ``not contains``. The values of a date part
    are listed with ``in``, and weekdays are numbers from 0 for Monday.
    """
    alternatives: Iterable[list[Predicate]] = condition.alternatives(feature.name)
    if isinstance(condition, Levels) and isinstance(feature, Word):
        operator = "contains" if condition.admits([True])[0] else "not contains"
        alternatives = [[Predicate(feature.name, operator)]]
    elif isinstance(condition, Levels) and isinstance(feature, DatePart):
        is_inside = condition.admits(feature.cycle or WEEKDAYS)
        if numbers := tuple(compress(feature.cycle or range(7), is_inside)):
            alternatives = [[Predicate(feature.name, "in", numbers)]]
            alternatives += [[Predicate(feature.name, "null")]] * condition.missing
    is_group = isinstance(feature, OneHotGroup)
    for predicates in alternatives:
        yield [(p, RawColumn(p.column) if is_group else feature) for p in predicates]


def join_predicates(
    rule: Conditions,
    features: Features,
    render: Callable[[Predicate, Feature], str],
    and_word: str,
    or_word: str,
) -> str:
    """Return a rule as text. A predicate that renders as nothing is left out."""
    clauses = []
    for name, condition in rule.items():
        alternatives = [
            f" {and_word} ".join(filter(None, (render(*pair) for pair in conjunction)))
            for conjunction in list_alternatives(condition, features[name])
        ]
        clause = f" {or_word} ".join(alternatives)
        clauses.append(clause if len(alternatives) == 1 else f"({clause})")
    return f" {and_word} ".join(clauses)


def format_word_letters(word: str) -> str:
    """Return a pattern for a word in text of which only ASCII may be in lowercase."""
    letters = []
    for letter in word:
        cases = dict.fromkeys(
            [letter, letter.upper(), letter.title(), *_OTHER_FORMS.get(letter, "")]
        )
        forms = "".join(form for form in cases if len(form) == 1)
        letters.append(letter if letter.isascii() or len(forms) == 1 else f"[{forms}]")
    return "".join(letters)


def format_word_pattern(word: str) -> str:
    """Return a regular expression that finds a word in lowercase text."""
    boundary = f"[^{WORD_CHARACTERS}]"
    return f"(?:^|{boundary}){format_word_letters(word)}(?:$|{boundary})"
