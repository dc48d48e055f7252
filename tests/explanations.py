"""Check that each row of an explanation is true as it is printed.

    check_rows(answer["explanation"])
    check_rows(answer["explanation"], modelled={"step seconds"})

A row has a quantity, a formula and a value. The value is one number, with a unit if it has one. The formula is one of:

- `given as run.max_steps`. The value is an input, which the words after "given as" name.
- Arithmetic, such as `ceil(1,000 examples / (4 x 2 ranks))`. It has numbers, `+ - x / ^`, parentheses, and the
  functions ceil, floor, round (half up), sqrt, min and max. A comma between arguments has a space after it.
- A comparison, such as `21.50 GiB <= 23.10 GiB`, with `< <= > >=`. It must hold, and the value may be any word.

Words after a number or a closing parenthesis are a label, and mean nothing. The exceptions are the units KiB, MiB, GiB
and TiB, and `%`, which scale the number. Other units, such as `s`, are labels. Whatever follows `; ` is a remark.
A remark that ends in "in floating point", as in `ceil(7.000000000000001); 100 x 0.07 in floating point`, must give the
formula's number when it is worked out in doubles.

Numbers inside ceil, floor and round are taken exactly as printed, and so is a formula that only adds and multiplies
whole numbers. Elsewhere a number may have been rounded: to six significant digits, or to its last digit if it is
longer or has a unit that scales it. The value must then lie within what that rounding allows.

Any other row fails, unless the test names its quantity in `modelled`, as the result of a model and not of arithmetic.
"""

import ast
import math
import operator
import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "%": Fraction(1, 100)}
NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[+-]?\d+)?"
WORD = r"[A-Za-z][\w']*(?:-[A-Za-z]+)*"
TOKEN = re.compile(rf"\s*(?:(?P<number>{NUMBER})\s?(?P<unit>[KMGT]iB|%)?|(?P<word>{WORD})|(?P<sign>[<>]=?|[-+/^(),]))")
ROUNDINGS = {"ceil": math.ceil, "floor": math.floor, "round": lambda value: math.floor(value + Fraction(1, 2))}
FUNCTIONS = {"min": min, "max": max, "sqrt": lambda value: Fraction(math.sqrt(max(value, 0)))}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
IN_FLOATS = " in floating point"


class Range(NamedTuple):
    low: Fraction
    high: Fraction


class Number(NamedTuple):
    value: Fraction
    slack: Fraction  # the most that rounding it for print can have moved it
    is_whole: bool

    def range(self, exact):
        slack = 0 if exact else self.slack
        return Range(self.value - slack, self.value + slack)


def check_rows(rows, modelled=()):
    """Rows are those of an answer, as dicts or as messages."""
    assert rows, "there is no explanation"
    for row in rows:
        fields = row if isinstance(row, dict) else {key: getattr(row, key) for key in ("quantity", "formula", "value")}
        if fields["quantity"] not in modelled:
            try:
                check_row(fields["formula"], fields["value"])
            except (AssertionError, SyntaxError, ZeroDivisionError) as error:
                raise AssertionError(f"{fields}: {error}") from None


def check_row(formula, value):
    arithmetic, _, remark = formula.partition("; ")
    if re.fullmatch(r"given as [\w. ]+", arithmetic):
        return
    tree, numbers = _parse(arithmetic)
    if remark.endswith(IN_FLOATS):
        in_floats = _evaluate_in_floats(*_parse(remark.removesuffix(IN_FLOATS)))
        assert in_floats == float(numbers[0].value), f"the remark gives {in_floats!r}"
    if isinstance(tree, ast.Compare):
        _check_comparison(tree, numbers)
        return
    exact = _is_whole(tree, numbers)
    found, result = _evaluate(tree, numbers, exact), _read_value(value)
    printed = result.range(exact and result.is_whole)
    assert found.low <= printed.high and printed.low <= found.high, f"the formula gives {float(found.low):,}"


def value_of(row):
    """A row's value as an exact number, to compare with the answer's own field."""
    return _read_value(row["value"]).value


def _read_value(text):
    tree, numbers = _parse(text)
    assert isinstance(tree, ast.Name), "the value is not one number"
    return numbers[0]


def _read_number(digits, unit):
    decimal = Decimal(digits.replace(",", ""))
    place = decimal.as_tuple().exponent
    if not unit:
        place = min(place, decimal.adjusted() - 5)
    scale = UNITS.get(unit, 1)
    slack = Fraction(10) ** place / 2 if decimal or unit else 0
    return Number(Fraction(decimal) * scale, slack * scale, is_whole=not unit and "." not in digits)


def _parse(text):
    """The text as a Python expression, whose names n0, n1 and so on stand for the numbers."""
    code, numbers, position = [], [], 0
    while position < len(text):
        token = TOKEN.match(text, position)
        assert token, f"cannot read {text[position:]!r}"
        position = token.end()
        if token["number"]:
            code.append(f"n{len(numbers)}")
            numbers.append(_read_number(token["number"], token["unit"]))
        elif token["sign"]:
            code.append(token["sign"].replace("^", "**"))
        elif token["word"] == "x":
            code.append("*")
        elif token["word"] in ROUNDINGS | FUNCTIONS and text.startswith("(", position):
            code.append(token["word"])
        else:
            assert code and re.fullmatch(r"n\d+|\)", code[-1]), f"{token['word']!r} labels no number"
    return ast.parse(" ".join(code), mode="eval").body, numbers


def _is_whole(node, numbers):
    match node:
        case ast.Name(id=name):
            return numbers[int(name[1:])].is_whole
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return _is_whole(left, numbers) and _is_whole(right, numbers)
        case ast.Call(func=ast.Name(id="min" | "max"), args=arguments):
            return all(_is_whole(each, numbers) for each in arguments)
        case ast.Call(func=ast.Name(id=name)):
            return name in ROUNDINGS
    return False


def _evaluate(node, numbers, exact):
    match node:
        case ast.Name(id=name):
            return numbers[int(name[1:])].range(exact)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in OPERATORS:
            lefts, rights = _evaluate(left, numbers, exact), _evaluate(right, numbers, exact)
            if not exact and isinstance(sign, ast.Pow):
                lefts, rights = [max(float(each), 0) for each in lefts], [float(each) for each in rights]
            corners = [Fraction(OPERATORS[type(sign)](a, b)) for a in lefts for b in rights]
            return Range(min(corners), max(corners))
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in ROUNDINGS:
            whole = Fraction(ROUNDINGS[name](_evaluate(argument, numbers, exact=True).low))
            return Range(whole, whole)
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in FUNCTIONS:
            lows, highs = zip(*(_evaluate(each, numbers, exact) for each in arguments), strict=True)
            return Range(FUNCTIONS[name](*lows), FUNCTIONS[name](*highs))
    raise AssertionError("it is not arithmetic")


def _evaluate_in_floats(node, numbers):
    if isinstance(node, ast.Name):
        return float(numbers[int(node.id[1:])].value)
    return OPERATORS[type(node.op)](_evaluate_in_floats(node.left, numbers), _evaluate_in_floats(node.right, numbers))


def _check_comparison(tree, numbers):
    sides = [_evaluate(each, numbers, _is_whole(each, numbers)) for each in (tree.left, *tree.comparators)]
    for left, sign, right in zip(sides, tree.ops, sides[1:], strict=False):
        smaller, larger = (left, right) if isinstance(sign, ast.Lt | ast.LtE) else (right, left)
        holds = operator.lt if isinstance(sign, ast.Lt | ast.Gt) else operator.le
        assert holds(smaller.low, larger.high), "the comparison does not hold"
