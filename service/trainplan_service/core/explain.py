"""Rows of the step-by-step table, and numbers as people read them.

A row's formula must give its value as printed. `tests/explanations.py` has the grammar, and checks that it does.
"""

from collections.abc import Callable
from decimal import Context
from fractions import Fraction

from trainplan_service.core.exact import rational
from trainplan_service.core.schema.common import ExplanationRow

SIX_DIGITS = Context(prec=6)
EVERY_DIGIT = Context(prec=2000)  # enough for a sum of products of doubles


def number(value: float | Fraction) -> str:
    """Rounded to six significant digits, or to a whole number if that has more."""
    if value == int(value) or value >= 10**6:
        return f"{round(value):,}"
    return f"{SIX_DIGITS.divide(*value.as_integer_ratio()).normalize():,f}"


def exact_number(value: float | Fraction) -> str:
    """With all its decimals. Use this inside floor, ceil and round, where the last digit can change the result."""
    fraction = rational(value) if isinstance(value, float) else value
    return f"{EVERY_DIGIT.divide(fraction.numerator, fraction.denominator):,f}"


def gib(size: int) -> str:
    return f"{size / 2**30:,.2f} GiB"


def row(quantity: str, formula: str, value: str | float | Fraction) -> ExplanationRow:
    return ExplanationRow(quantity=quantity, formula=formula, value=value if isinstance(value, str) else number(value))


def rounded_float(
    rounding: Callable[[float | Fraction], int], formula: str, exact: Fraction | int, double: float
) -> str:
    """The formula of a ceil or floor that a trainer takes in floating point, where 100 x 0.07 is just above 7."""
    if rounding(double) == rounding(exact):
        return f"{rounding.__name__}({formula})"
    return f"{rounding.__name__}({exact_number(double)}); {formula} in floating point"


class Explanation:
    """The rows that a calculation adds as it goes. A calculation that was not asked for them gets None instead."""

    def __init__(self) -> None:
        self.rows: list[ExplanationRow] = []

    def add(self, quantity: str, formula: str, value: str | float | Fraction) -> None:
        self.rows.append(row(quantity, formula, value))

    def add_given(self, quantity: str, field: str, value: float) -> None:
        self.add(quantity, f"given as {field}", value)
