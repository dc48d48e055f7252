"""A model known only by its size is taken to be a Llama of that size."""

import random

import pytest

from tests.cases import call, codes


def ask(**model):
    return call("memory", job=model | {"sequence_length": 4096})


def test_the_count_is_kept_exactly():
    rng = random.Random(5)
    for count in (10**6, 7 * 10**9, 10**13, *(int(10 ** rng.uniform(6, 13)) for _ in range(40))):
        answer = ask(parameter_count=count)
        assert answer["parameter_count"] == answer["trainable_parameter_count"] == count
        assert codes(answer["warnings"]) == ["shape_assumed"]


def test_the_size_of_llama_3_8b_gives_its_shape():
    """Grattafiori et al. 2024, table 3."""
    real = ask(model="Llama-3.1-8B")
    assumed = ask(parameter_count=real["parameter_count"])
    assert assumed["breakdown"] == real["breakdown"]
    assert assumed["warnings"][0]["message"] == (
        "A Llama was assumed, with 32 layers of width 4,096, and a vocabulary of 128,256. "
        "Give job.hf_config to gate on it."
    )


@pytest.mark.parametrize("name", ["Llama-3.2-1B", "Llama-3.2-3B", "Llama-3.1-70B", "Llama-3.1-405B"])
def test_the_other_llamas_come_within_five_percent(name):
    real = ask(model=name)
    assumed = ask(parameter_count=real["parameter_count"])
    assert assumed["peak_allocated_bytes"] == pytest.approx(real["peak_allocated_bytes"], rel=0.05)


@pytest.mark.parametrize("width", [512, 1024, 1920, 3072, 16384])
def test_the_width_follows_from_llama_3s_proportions(width):
    """Llama 3 8B has about 13 h^2 parameters in a layer, and h / 128 layers."""
    count = 13 * width**2 * (width // 128)
    assert f"layers of width {width:,}," in ask(parameter_count=count + 1000)["warnings"][0]["message"]
