"""A key that config.json omits takes the default of transformers' config class. record.py notes those defaults."""

from pathlib import Path

import pytest

from tests.cases import read_cases
from tests.core.memory.by_hand import PURE_BF16, ask
from trainplan_service.core.models.families import FAMILIES

each_family = pytest.mark.parametrize(
    "family", read_cases(Path(__file__).with_name("class_defaults.jsonl")), ids=lambda row: row["given"]["model_type"]
)


@each_family
def test_the_default_model_has_as_many_parameters_as_in_transformers(family):
    assert ask(family["given"])["parameter_count"] == family["parameter_count"]
    assert ask(family["given"] | {"tie_word_embeddings": True})["parameter_count"] == family["tied_parameter_count"]


@each_family
def test_spelling_out_every_default_changes_nothing(family):
    """The length is past every family's window and positions, so those defaults show in the answer too."""
    job = PURE_BF16 | {"sequence_length": 2**18}
    bare, spelled_out = ask(family["given"], **job), ask(family["filled_in"], **job)
    bare["warnings"] = [each for each in bare["warnings"] if each["code"] != "size_defaulted"]
    assert bare == spelled_out


def test_a_size_that_is_left_out_is_named_with_its_default():
    config = {"model_type": "gpt2", "vocab_size": 100, "n_layer": 2, "n_head": 4}
    [warning] = ask(config)["warnings"]
    assert warning["message"].endswith("defaults were taken: n_embd 768.")


@each_family
def test_each_linear_module_is_a_lora_target_under_its_name_in_transformers(family):
    """An adapter of rank 1 has a number for each input and each output of its matrix."""

    def trained(target, rank):
        return ask(family["given"], method="lora", lora_targets=[target], lora_rank=rank)["trainable_parameter_count"]

    unadaptable = FAMILIES[family["given"]["model_type"]].unadaptable
    sides = {target: size for target, size in family["linear_sides"].items() if not target.endswith(unadaptable)}
    assert {target: trained(target, 2) - trained(target, 1) for target in sides} == sides
