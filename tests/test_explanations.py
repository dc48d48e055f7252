"""The checker of explanations takes true rows, and fails those that are false or that it cannot work out."""

import pytest

from tests.explanations import check_rows


def rows(formula, value):
    return [{"quantity": "it", "formula": formula, "value": value}]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("given as run.max_steps", "17"),
        ("4 micro batch x 2 accumulation x 1,000 data-parallel ranks", "8,000"),
        ("floor(100 x 10 epochs / 64); it counts samples", "15"),
        ("max(min(1,000, 2,000), 3)", "1,000"),
        ("round(5 x 0.5)", "3"),
        ("(8 - 0.5) hours x 3,600 s", "27,000 s"),
        ("1 / 3", "0.333333"),
        ("0.333333 x 3", "1"),
        ("(3 ^ 2 + 4 ^ 2) ^ (1 / 2) + sqrt(4)", "7"),
        ("1.00 GiB + 1.00 GiB", "2.01 GiB"),
        ("1,024 x 1,024 x 1,024 x 2 bytes / 4", "0.50 GiB"),
        ("2,147,483,648 bytes x 3", "6.00 GiB"),
        ("1,000,000,000 parameters x 2 bytes", "1.86 GiB"),
        ("25% x 8", "2"),
        ("21.50 GiB <= 23.10 GiB usable", "fits"),
        ("ceil(7.000000000000001); 100 x 0.07 in floating point", "8"),
    ],
)
def test_true_rows_pass(formula, value):
    check_rows(rows(formula, value))


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("(1 x 10 epochs)", "15"),
        ("1,000,000 x 1,000", "1,000,000,001"),
        ("ceil(100 x 0.07)", "8"),
        ("ceil(7.000000000000001); 100 x 0.08 in floating point", "8"),
        ("floor(3.00000)", "2"),
        ("1 / 3", "0.3334"),
        ("1.00 GiB + 1.00 GiB", "2.02 GiB"),
        ("1.00 GiB + 1.00 GiB", "2"),
        ("24.00 GiB <= 23.10 GiB", "fits"),
        ("3 > 3", "over"),
        ("as megatron itself counts (1 x 10 epochs)", "10"),
        ("the sum of the three", "1"),
        ("peak + 1", "1"),
        ("2 steps 3", "2"),
        ("1 / 0", "1"),
        ("1 + 1", "two"),
    ],
)
def test_other_rows_fail(formula, value):
    with pytest.raises(AssertionError):
        check_rows(rows(formula, value))


def test_a_test_can_name_the_results_of_a_model():
    check_rows(rows("from the speed model", "1.5"), modelled={"it"})
