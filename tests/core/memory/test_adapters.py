"""The weights of LoRA and QLoRA, and of DPO's reference model."""

from fractions import Fraction

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, Llama, ask, part, refusal, states

# Bytes for one weight. QLoRA (Dettmers et al. 2023, section 3) has an fp32 scale for each block of 64. Double
# quantisation stores those scales in a byte each, with an fp32 scale for each 256 of them.
NF4 = Fraction(1, 2) + Fraction(FP32, 64)
NF4_DOUBLE = Fraction(1, 2) + Fraction(1, 64) + Fraction(FP32, 64 * 256)
INT8 = 1  # and a scale for each row, which the estimate leaves out


@pytest.mark.parametrize(("precision", "base_size"), [(None, BF16), ("bf16", BF16), ("bf16_mixed", FP32)])
def test_adapters_are_fp32_and_only_they_are_trained(precision, base_size):
    """PEFT's get_peft_model upcasts adapters (autocast_adapter_dtype=True). The default rank here is 16."""
    answer, adapters = ask(method="lora", precision=precision), TINY.adapter_parameters(rank=16)
    assert answer["parameter_count"] == TINY.parameters + adapters
    assert answer["trainable_parameter_count"] == adapters
    assert states(answer) == {
        "weights": base_size * TINY.parameters + FP32 * adapters,
        "gradients": FP32 * adapters,
        "optimizer": 2 * FP32 * adapters,
    }


@pytest.mark.parametrize(
    ("given", "modules"),
    [
        (["all-linear"], list(TINY.matrices)),
        (["q_proj", "v_proj"], ["q_proj", "v_proj"]),
        (["mlp.down_proj", "down_proj"], ["down_proj"]),
        (["self_attn.k_proj"], ["k_proj"]),
    ],
)
def test_targets_match_the_ends_of_module_names(given, modules):
    """PEFT's check_target_module_exists takes a name, or any ending of it that follows a dot."""
    answer = ask(method="lora", lora_rank=4, lora_targets=given)
    assert answer["trainable_parameter_count"] == TINY.adapter_parameters(4, modules)


@pytest.mark.parametrize("target", ["lm_head", "embed_tokens"])
def test_the_head_and_the_embedding_are_adapted_when_named(target):
    answer = ask(method="lora", lora_rank=4, lora_targets=[target])
    assert answer["trainable_parameter_count"] == 4 * (TINY.vocabulary + TINY.hidden)


def test_a_classifier_under_lora_trains_a_copy_of_its_head():
    """PEFT's ModulesToSaveWrapper keeps the frozen original beside the copy."""
    labels = 3
    answer = ask(TINY.config | {"num_labels": labels}, method="lora", task="sequence_classification")
    head, body = labels * TINY.hidden, TINY.parameters - TINY.embedding_parameters
    assert answer["trainable_parameter_count"] == TINY.adapter_parameters() + head
    assert answer["parameter_count"] == body + TINY.adapter_parameters() + 2 * head


def test_an_unknown_target_is_refused_with_the_nearest():
    error = refusal(method="lora", lora_targets=["q_prj"])
    assert (error.reason, error.fields) == ("UNKNOWN_NAME", ("job.lora_targets",))
    assert error.message.startswith(
        "job.lora_targets has 'q_prj', which is not a module of 'llama'; the nearest are q_proj"
    )


@pytest.mark.parametrize(
    ("quantization", "size"), [(None, NF4_DOUBLE), ("nf4_double", NF4_DOUBLE), ("nf4", NF4), ("int8", INT8)]
)
def test_qlora_quantises_the_layers_matrices_and_nothing_else(quantization, size):
    """transformers' replace_with_bnb_linear swaps each nn.Linear but the head."""
    quantised = TINY.layers * TINY.layer_matrix_parameters
    weights = size * quantised + BF16 * (TINY.parameters - quantised) + FP32 * TINY.adapter_parameters()
    assert ask(method="qlora", quantization=quantization)["weights_bytes"] == weights


def test_qlora_dequantises_one_matrix_at_a_time():
    """bitsandbytes' MatMul4Bit dequantises its weight in forward and again in backward, and saves neither copy."""
    answer = ask(method="qlora", lora_rank=1, lora_targets=["q_proj"], **PURE_BF16)
    assert part(answer, "weight_temporaries") == BF16 * TINY.hidden * TINY.mlp


def test_fused_experts_are_quantised_only_on_request():
    """In transformers 5 a layer's experts are bare parameters, not nn.Linear modules."""
    experts = 4
    mixtral = TINY.config | {"model_type": "mixtral", "num_local_experts": experts}
    in_experts = TINY.layers * experts * 3 * TINY.hidden * TINY.mlp
    left, quantised = (ask(mixtral, method="qlora", quantize_experts=choice) for choice in (None, True))
    assert left["weights_bytes"] - quantised["weights_bytes"] == (BF16 - NF4_DOUBLE) * in_experts


@pytest.mark.parametrize(("precision", "size"), [("bf16", BF16), ("bf16_mixed", FP32)])
def test_dpo_keeps_a_frozen_copy_of_the_model(precision, size):
    """TRL's DPOTrainer loads ref_model as it loaded the policy. The copy has no gradients and no optimizer state."""
    answer = ask(stage="dpo", precision=precision)
    assert part(answer, "reference_model") == size * TINY.parameters
    assert states(answer) == states(ask(precision=precision))


@pytest.mark.parametrize("method", ["lora", "qlora"])
def test_dpo_with_adapters_needs_no_copy(method):
    """TRL's DPOTrainer gets the reference by switching the adapters off."""
    assert part(ask(stage="dpo", method=method), "reference_model") == 0


def test_a_tied_head_adds_no_weights():
    tied = Llama(tied=True)
    assert ask(tied)["parameter_count"] == TINY.parameters - TINY.embedding_parameters == tied.parameters
