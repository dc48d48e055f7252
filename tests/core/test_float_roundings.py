"""Where a trainer's doubles round otherwise than exact arithmetic, its explanation says so, and only there."""

import pytest

from tests.cases import call
from tests.explanations import check_rows


@pytest.mark.parametrize(
    ("run", "quantity", "formula_ends", "value"),
    [
        ({"dataset_examples": 50, "epochs": 1.1}, "total steps", "in floating point", "56"),  # 55.00000000000001
        ({"dataset_examples": 50, "epochs": 1.5}, "total steps", ")", "75"),
        ({"dataset_examples": 100, "warmup_ratio": 0.07}, "warmup steps", "in floating point", "8"),
        ({"dataset_examples": 100, "warmup_ratio": 0.25}, "warmup steps", ")", "25"),
    ],
)
def test_transformers(run, quantity, formula_ends, value):
    rows = call("batch", per_device_batch_size=1, run=run | {"trainer": "transformers"}, explain=True)["explanation"]
    check_rows(rows)
    [row] = [each for each in rows if each["quantity"] == quantity]
    assert (row["formula"].endswith(formula_ends), row["value"]) == (True, value)
