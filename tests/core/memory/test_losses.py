"""The logits that each loss holds at its fullest, in training and in evaluation."""

from dataclasses import replace

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, WORDY, Llama, ask, part

LENGTH = 4096
LOGITS = LENGTH * WORDY.vocabulary


def ask_long(model=WORDY, layout=None, **job):
    return ask(model, layout, sequence_length=LENGTH, **job)


@pytest.mark.parametrize("precision", ["bf16", "bf16_mixed"])
def test_the_standard_loss_holds_three_fp32_tensors_in_backward(precision):
    """transformers' ForCausalLMLoss upcasts. log_softmax's backward reads its output and a gradient, and makes one."""
    answer = ask_long(precision=precision)
    assert answer["peak_phase"] == "PEAK_PHASE_BACKWARD"
    assert part(answer, "logits") == 3 * FP32 * LOGITS


def test_a_soft_cap_also_keeps_the_output_of_its_tanh():
    """transformers' Gemma3ForCausalLM.forward: cap * tanh(logits / cap), in bf16."""
    gemma = WORDY.config | {"model_type": "gemma3_text", "final_logit_softcapping": 30.0}
    assert part(ask_long(gemma, **PURE_BF16), "logits") == (3 * FP32 + BF16) * LOGITS


def test_an_in_place_loss_holds_the_upcast_logits_and_their_shifted_copy():
    """transformers 4's logits.float() and shift_logits.contiguous(). The kernel writes its gradient over the copy."""
    answer = ask_long(loss="in_place", **PURE_BF16)
    assert answer["peak_phase"] == "PEAK_PHASE_FORWARD"
    assert part(answer, "logits") == 2 * FP32 * LOGITS


def test_a_chunked_loss_upcasts_an_eighth_at_a_time():
    """torchtune's CEWithChunkedOutputLoss has 8 chunks. The bf16 logits and their gradient stay whole."""
    whole, one_chunk = 2 * BF16 * LOGITS, 3 * FP32 * LOGITS // 8
    assert part(ask_long(loss="chunked", **PURE_BF16), "logits") == whole + one_chunk


@pytest.mark.parametrize(("vocabulary", "tile_words"), [(16384, 16384), (65536, 32768)])
def test_a_fused_linear_loss_holds_one_tile_and_sums_the_heads_gradient_in_fp32(vocabulary, tile_words):
    """TRL makes logits for 4,096 tokens (TOKEN_CHUNK_SIZE) and 32,768 words (_CHUNKED_LOGPROB_CHUNK_SIZE) at once."""
    model = Llama(vocabulary=vocabulary)
    tile = BF16 * 4096 * tile_words
    head_gradient = (FP32 + BF16) * model.embedding_parameters
    trained = ask_long(model, loss="fused_linear", **PURE_BF16)
    frozen = ask_long(model, loss="fused_linear", method="lora", **PURE_BF16)
    assert part(trained, "logits") == part(frozen, "logits") == 0
    assert part(trained, "weight_temporaries") == tile + head_gradient
    assert part(frozen, "weight_temporaries") == tile


def test_an_adapted_head_cannot_be_fused_with_the_loss():
    answer = ask_long(loss="fused_linear", method="lora", lora_targets=["lm_head"], **PURE_BF16)
    assert part(answer, "logits") >= 2 * BF16 * LOGITS


def test_dpos_chunked_loss_is_trls_fused_head():
    chunked, fused = (ask_long(stage="dpo", loss=loss) for loss in ("chunked", "fused_linear"))
    assert chunked["breakdown"] == fused["breakdown"]


@pytest.mark.parametrize("training_batch", [1, 3])
def test_evaluation_holds_its_logits_and_no_layers_tensors(training_batch):
    """Trainer.prediction_step runs under no_grad, and computes the loss: bf16 logits, in fp32, and log_softmax."""
    batch = 16
    layout = {"per_device_batch_size": training_batch, "per_device_eval_batch_size": batch}
    answer = ask_long(layout=layout, **PURE_BF16)
    assert answer["peak_phase"] == "PEAK_PHASE_EVALUATION"
    assert part(answer, "logits") == batch * (BF16 + FP32 + FP32) * LOGITS
    assert part(answer, "gradients") == 0
    assert part(answer, "optimizer_state") == 2 * BF16 * WORDY.parameters
    assert part(ask_long(replace(WORDY, layers=9), layout, **PURE_BF16), "activations") == part(answer, "activations")


def test_evaluation_of_dpo_has_two_rows_an_example():
    batch, rows, models = 16, 2, 2
    answer = ask_long(layout={"per_device_eval_batch_size": batch}, stage="dpo", **PURE_BF16)
    assert part(answer, "logits") == batch * rows * models * (BF16 + FP32 + FP32) * LOGITS


def test_a_small_evaluation_batch_changes_nothing():
    assert ask_long(layout={"per_device_eval_batch_size": 1})["breakdown"] == ask_long()["breakdown"]


@pytest.mark.parametrize(("job", "size", "gradients"), [(PURE_BF16, BF16, 3), ({"precision": "bf16_mixed"}, FP32, 2)])
def test_a_tied_embedding_holds_several_gradients_as_backward_ends(job, size, gradients):
    """The head's gradient waits for the embedding's. It is a transposed view, which autograd's InputBuffer cannot add
    to in place, so their sum is a third tensor, unless autocast's cast has already copied it.
    """
    tied = replace(WORDY, tied=True)
    assert part(ask(tied, **job), "weight_temporaries") == gradients * size * tied.embedding_parameters
