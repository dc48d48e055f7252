"""Each answer says what it takes for granted, and which of its settings no trace or real run has checked."""

import pytest

from tests.core.memory.by_hand import PURE_BF16, TINY, ask

ALWAYS = "Layers are those of transformers 5 on an Ampere or later GPU, and nothing else uses the card."
TEXT = "Every row is as long as sequence_length, with no padding mask and no key-value cache."
TARGET = "The target is as long as the source."
QLORA = "Unquantised weights stay 16-bit. After prepare_model_for_kbit_training, set job.fp32_weights."
CHUNKED = "The chunked loss keeps 16-bit logits, as torchtune's does. TRL's keeps none, and needs less."
DPO = "The loss is LLaMA-Factory's DPO on fp32 logits. That of TRL 0.19 needs no more."
DPO_IN_PLACE = "No DPO trainer works on its logits in place, so job.loss counts as standard."
PAGED = "Paged state counts in required_bytes, not in the peak. It can spill to the host, at a cost in speed."
FSDP = "FSDP2 wraps each layer and reduces gradients on every micro batch; no_sync would keep them whole."
UPCAST = "With bf16 and autocast, FSDP keeps its shards in fp32, as accelerate does."
DEEPSPEED = "DeepSpeed keeps fp32 master weights, and buckets of 200,000,000 gradients."
ZERO3 = DEEPSPEED.removesuffix(".") + "; it gathers up to 1,000,000,000 weights ahead."
SEQUENCE = "Tensor parallelism also splits the norms and the loss (sequence and vocabulary parallelism)."
STAGES = "Stages have equal numbers of layers, and run one forward then one backward (1F1B)."
IN_SHARDS = (
    "While it loads, the model goes straight to the GPUs that keep it. To save it, each GPU writes what it keeps."
)
UNCHECKED = "Not checked against a trace or on real hardware: "
MIXTRAL = TINY.config | {"model_type": "mixtral"}


def two_gpus(**layout):
    return {"gpu_count": 2} | layout


@pytest.mark.parametrize(
    ("job", "layout", "assumed", "unchecked"),
    [
        ({}, {}, [], ""),
        ({"hf_config": {"model_type": "t5"}}, {}, [TARGET], ""),
        ({"precision": "fp16_mixed"}, {}, [], "fp16_mixed"),
        ({"optimizer": "adamw_foreach"}, {}, [], ""),
        ({"optimizer": "sgd_momentum"}, {}, [], ""),
        ({"optimizer": "adafactor"}, {}, [], "adafactor"),
        ({"optimizer": "paged_adamw_8bit"}, {}, [PAGED], "paged_adamw_8bit"),
        ({"method": "lora"}, {}, [], ""),
        ({"method": "qlora"}, {}, [QLORA], "QLoRA on stock kernels"),
        ({"method": "qlora", "kernels": "fused", "precision": "bf16_mixed"}, {}, [], ""),
        ({"method": "qlora", "quantization": "nf4"}, {}, [QLORA], "nf4, QLoRA on stock kernels"),
        ({"method": "qlora", "quantization": "int8", "kernels": "fused"}, {}, [QLORA], "int8"),
        ({"loss": "chunked"}, {}, [CHUNKED], ""),
        ({"stage": "dpo", "loss": "chunked"}, {}, [], ""),
        ({"stage": "dpo"}, {}, [DPO], ""),
        ({"stage": "dpo", "loss": "in_place"}, {}, [DPO_IN_PLACE], ""),
        ({"hf_config": MIXTRAL}, {}, [], "experts in fp32"),
        ({"hf_config": MIXTRAL, "precision": "bf16"}, {}, [], ""),
        ({}, two_gpus(), [], ""),
        ({}, two_gpus(sharding="fsdp"), [FSDP], ""),
        (PURE_BF16, two_gpus(sharding="fsdp"), [FSDP], ""),
        ({"precision": "bf16"}, two_gpus(sharding="fsdp"), [FSDP, UPCAST], ""),
        ({"method": "lora"}, two_gpus(sharding="hybrid"), [FSDP.replace("FSDP2", "FSDP1")], ""),
        ({}, two_gpus(sharding="zero1"), [DEEPSPEED], ""),
        ({}, two_gpus(sharding="zero2", offload="optimizer"), [DEEPSPEED], "offload"),
        ({}, two_gpus(sharding="zero3"), [ZERO3], ""),
        ({}, {"gradient_checkpointing": True}, [], ""),
        ({}, {"gradient_checkpointing": True, "checkpoint_policy": "selective"}, [], "selective checkpointing"),
        ({}, {"gradient_checkpointing": True, "checkpoint_policy": "offload"}, [], "offload checkpointing"),
        ({}, two_gpus(tensor_parallel_size=2), [], "model parallelism"),
        ({"kernels": "fused"}, two_gpus(tensor_parallel_size=2), [SEQUENCE], "model parallelism"),
        ({}, two_gpus(pipeline_parallel_size=2), [STAGES], "model parallelism"),
        ({"sequence_length": 2}, two_gpus(context_parallel_size=2), [], "model parallelism"),
        ({}, {"per_device_eval_batch_size": 1}, [], "evaluation"),
    ],
)
def test_each_setting_brings_its_own_assumption_and_no_other(job, layout, assumed, unchecked):
    expected = [ALWAYS, TEXT, *assumed, IN_SHARDS]
    if unchecked:
        expected.append(f"{UNCHECKED}{unchecked}.")
    assert ask(layout=layout, **job)["assumptions"] == expected


def test_an_image_model_assumes_nothing_about_rows():
    assert ask({"model_type": "resnet"}, sequence_length=None)["assumptions"] == [ALWAYS, IN_SHARDS]
