"""Numbers written as text, with separators, currencies and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhv._data.column import Column

# Characters that group digits under either decimal mark. The last three are spaces.
_OTHER_SEPARATORS = "'\u2019 \u00a0\u202f"
_DIGITS = rf"[.,]?[0-9](?:[0-9.,{_OTHER_SEPARATORS}]*[0-9])?(?:[eE][-+]?[0-9]+)?"
_PARTS = re.compile(
    rf"[-+−(\s]*(?P<prefix>[^\d\s(+−.,-]{{0,3}})[-+−(\s]*(?P<digits>{_DIGITS})"
    r"[\s)]*(?P<suffix>[^\d\s)+−.,-][^\d\s)]{0,11})?[\s)]*"
)
_IP_ADDRESS = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_ZERO_PADDED = re.compile(r"\D*0\d")


@dataclass(frozen=True)
class NumberFormat:
    """The spelling of a column's numbers. The default is that of Python's ``float``.

    Attributes
    ----------
    decimal : str
        The decimal mark.
    separators : str
        The characters that group digits.
    prefix : str
        A currency before the digits, which a value may omit.
    suffix : str
        A unit, a currency or a percent sign after the digits.
    symbols : str
        The other characters that values have: spaces, parentheses around a negative
        amount, and the Unicode minus sign.
    na_values : tuple of str
        The values that are read as missing.
    """

    decimal: str = "."
    separators: str = ""
    prefix: str = ""
    suffix: str = ""
    symbols: str = ""
    na_values: tuple[str, ...] = ()

    @cached_property
    def replacements(self) -> list[tuple[str, str]]:
        """The substitutions, in order, that turn a value into a plain number."""
        removed = [self.prefix, *self._suffixes, *self.separators, *self.symbols]
        pairs = [(old, "-" if old in "(−" else "") for old in dict.fromkeys(removed)]
        pairs.append((self.decimal, "."))
        return [(old, new) for old, new in pairs if old and old != new]

    @property
    def has_symbol(self) -> bool:
        """Whether values have a currency symbol or a percent sign."""
        return any(map(_is_symbol, self.prefix + self.suffix))

    def parse(self, texts: Sequence[str]) -> Column:
        """Return each text's number, or a missing value if it has another format."""
        plain_texts = []
        for text in texts:
            if not self._pattern.fullmatch(text):
                text = "nan"
            else:
                for old, new in self.replacements:
                    text = text.replace(old, new)
            plain_texts.append(text)
        numbers = np.array(plain_texts, dtype=float)
        return Column(numbers, ~np.isfinite(numbers), converted=True)

    @cached_property
    def _suffixes(self) -> list[str]:
        """The suffix, and the singular of a unit such as "days"."""
        return [self.suffix, re.sub(r"(?<=[a-z]{3})s$", "", self.suffix)]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        mark = re.escape(self.decimal)
        whole = "[0-9]+"
        if self.separators:
            group = f"[{re.escape(self.separators)}]"
            whole += rf"|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
        if "," in self.separators:  # the Indian system, as in 1,23,456
            whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
        digits = rf"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
        spaces = re.escape("".join(filter(str.isspace, self.symbols)))
        space = f"[{spaces}]*" if spaces else ""
        prefix = f"(?:{re.escape(self.prefix)}{space})?"
        suffix = f"{space}(?:{'|'.join(map(re.escape, self._suffixes))})"
        sign = "[-+−]" if "−" in self.symbols else "[-+]"
        forms = [f"(?:{sign}?{prefix}|{prefix}{sign}){digits}{suffix}"]
        if "(" in self.symbols:
            forms.append(rf"(?:\({prefix}|{prefix}\(){digits}(?:\){suffix}|{suffix}\))")
        return re.compile(rf"\s*(?:{'|'.join(forms)})\s*")


def infer_number_formats(texts: Sequence[str]) -> list[NumberFormat]:
    """Return the formats that could parse ``texts``, the most probable first.

    The two differ in their decimal mark. There are none if no text is a number.
    """
    matches = [match for text in texts if (match := _PARTS.fullmatch(text))]
    matches = [match for match in matches if _is_currency_prefix(match)]
    if not matches or all(_IP_ADDRESS.fullmatch(match.string) for match in matches):
        return []
    prefixes = Counter(match["prefix"] for match in matches if match["prefix"])
    suffixes = Counter(match["suffix"] or "" for match in matches)
    in_digits = set("".join(match["digits"] for match in matches))
    characters = set("".join(match.string.strip() for match in matches))
    symbols = {c for c in characters if c.isspace() or c in "()−"}
    others = "".join(c for c in _OTHER_SEPARATORS if c in in_digits)
    suffix = suffixes.most_common(1)[0][0]
    base = NumberFormat(
        prefix=prefixes.most_common(1)[0][0] if prefixes else "",
        suffix=f"{suffix}s" if suffix and f"{suffix}s" in suffixes else suffix,
        symbols="".join(sorted(symbols)),
    )
    formats = [
        replace(base, decimal=".", separators="," + others),
        replace(base, decimal=",", separators="." * ("." in in_digits) + others),
    ]
    # Between bare integers, 1.234 is more probably a thousand than a fraction.
    if "." in in_digits and any(match["digits"].isdigit() for match in matches):
        formats.reverse()
    return formats


def is_zero_padded(text: str) -> bool:
    """Tell whether a number has a leading zero, as a code has."""
    return bool(_ZERO_PADDED.match(text)) and text.lstrip()[:1] not in ".,"


def _is_currency_prefix(match: re.Match[str]) -> bool:
    """Tell a currency, as in R$5 or USD 5, from the letters of a code, as in C105."""
    prefix = match["prefix"]
    is_spaced = match.string[match.end("prefix") :][:1].isspace()
    is_currency_code = len(prefix) == 3 and prefix.isupper() and is_spaced
    return not prefix or is_currency_code or _is_symbol(prefix[-1])


def _is_symbol(character: str) -> bool:
    return character == "%" or unicodedata.category(character) == "Sc"
