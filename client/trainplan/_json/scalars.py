"""One value, in the spellings that people type. What is ambiguous is refused."""

import math
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from trainplan._errors import InvalidRequestError, quoted, refusal
from trainplan._schema import Field, enum_values, is_fraction

NUMBER = re.compile(
    r"""(?P<digits>[+-]?(?: [1-9][0-9]{0,2} (?P<mark>[,\s']) [0-9]{3} (?:(?P=mark)[0-9]{3})*  # 50,000
                          | [0-9]+ (?:_[0-9]+)* | (?=\.[0-9]) )
        (?:\.[0-9]*)? (?:e[+-]?[0-9]{1,4})?) \s* (?P<suffix>[a-z]{1,3}|%)?""",
    re.VERBOSE | re.IGNORECASE,
)
DOT_FOR_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
COUNT_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
BYTE_SUFFIXES = {
    letter + ending: base**power
    for power, letter in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
LONGEST_NUMBER = 64


def read_scalar(field: Field, value: Any, path: str) -> Any:
    if field.enum_type:
        return _enum(field, value, path)
    if field.type == field.TYPE_BOOL:
        found = BOOLEANS.get(value.strip().lower()) if isinstance(value, str) else value
        if not isinstance(found, bool):
            raise _wrong(path, value, "true or false")
        return found
    if field.type == field.TYPE_STRING:
        if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
            raise _wrong(path, value, "text")
        text = checked_text(str(value), path)
        return text if "\n" in text else text.strip()
    return _double(field, value, path) if field.type == field.TYPE_DOUBLE else _count(field, value, path)


def checked_text(text: str, path: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise refusal("MALFORMED", path, "holds text that is not valid Unicode") from None
    return text


def _wrong(path: str, value: Any, wanted: str) -> InvalidRequestError:
    return refusal("INVALID_VALUE", path, f"is {quoted(value)}, but must be {wanted}")


def _enum(field: Field, value: Any, path: str) -> int:
    values, enum = enum_values(field.enum_type), field.enum_type
    if isinstance(value, str):
        name = re.sub(r"[-\s]", "_", value.strip().lower())
        full = enum.values_by_name.get(name.upper()) if name.isascii() else None
        if name in values or full:
            return int(full.number) if full else values[name]
    elif type(value) is int and 0 <= value <= len(values):
        return value
    raise _wrong(path, value, f"one of {', '.join(values)}")


def _number(value: Any, path: str, wanted: str) -> tuple[Decimal, str]:
    """The number, and any suffix in lower case."""
    if isinstance(value, str):
        if len(value) <= LONGEST_NUMBER and (match := NUMBER.fullmatch(value.strip())):
            return Decimal(re.sub(r"[,\s'_]", "", match["digits"])), (match["suffix"] or "").lower()
        if re.fullmatch(r"[0-9.,]{1,32}", value.strip()):
            raise refusal("INVALID_VALUE", path, f"is {quoted(value)}, which is ambiguous; write it as 1500 or 1.5")
    elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        try:
            if (number := Decimal(str(value))).is_finite() and abs(number.adjusted()) < 10**4:
                return number, ""
        except (InvalidOperation, ValueError):  # an int with too many digits to print
            value = "a huge number"
    raise _wrong(path, value, wanted)


def _count(field: Field, value: Any, path: str) -> int:
    wide = field.type == field.TYPE_INT64
    limit = 2**63 if wide else 2**31
    if type(value) is int and -limit <= value < limit:
        return value
    if isinstance(value, str) and DOT_FOR_THOUSANDS.fullmatch(value.strip()):
        raise refusal("INVALID_VALUE", path, f"is {quoted(value)}, which is ambiguous; write the digits with no dot")
    number, suffix = _number(value, path, "a whole number")
    if suffix:
        if not wide:
            raise _wrong(path, value, "in plain digits, such as 4096")
        suffixes = BYTE_SUFFIXES if field.name.endswith("_bytes") else COUNT_SUFFIXES
        if suffix not in suffixes:
            raise _wrong(path, value, f"a whole number, with no suffix but {', '.join(suffixes)}")
        number *= suffixes[suffix]
    if not -limit <= number < limit:
        raise _wrong(path, value, f"a whole number below {limit:,}")
    if number != number.to_integral_value():
        raise _wrong(path, value, "a whole number")
    return int(number)


def _double(field: Field, value: Any, path: str) -> float:
    number, suffix = _number(value, path, "a number")
    if suffix == "%" and is_fraction(field):
        number /= 100
    elif suffix:
        raise _wrong(path, value, "a number with no unit or suffix")
    if not math.isfinite(result := float(number)):
        raise _wrong(path, value, "a finite number")
    return result
