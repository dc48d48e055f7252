"""A key that config.json omits takes the default of transformers' config class. record.py notes those defaults."""

from pathlib import Path

import pytest

from tests.cases import read_cases
from tests.core.memory.by_hand import PURE_BF16, ask

each_family = pytest.mark.parametrize(
    "family", read_cases(Path(__file__).with_name("class_defaults.jsonl")), ids=lambda row: row["given"]["model_type"]
)


@each_family
def test_the_default_model_has_as_many_parameters_as_in_transformers(family):
    assert ask(family["given"])["parameter_count"] == family["parameter_count"]


@each_family
def test_spelling_out_every_default_changes_nothing(family):
    """The length is past every family's window and positions, so those defaults show in the answer too."""
    job = PURE_BF16 | {"sequence_length": 2**18}
    assert ask(family["given"], **job) == ask(family["filled_in"], **job)
