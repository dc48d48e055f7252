"""The keys that each writer gives a setting, spelt as in its trainer's source, and what it refuses or replaces."""

import ast
import json
import re

import pytest
import yaml

from tests.core.configs.helpers import CATALOG, MODEL, codes, launch
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.launch_files import write_configs
from trainplan_service.core.schema.catalog import Instance

ABSENT = object()
LORA, QLORA, DPO = {"method": "lora", "lora_rank": 8}, {"method": "qlora"}, {"stage": "dpo"}
INT8, NF4 = QLORA | {"quantization": "int8"}, QLORA | {"quantization": "nf4"}
PURE_BF16 = {"precision": "bf16", "autocast": False}
EXPERTS = {"model": "Qwen/Qwen3-30B-A3B"}
CHECKPOINTED = {"gradient_checkpointing": True}
SELECTIVE, OFFLOADED = (CHECKPOINTED | {"checkpoint_policy": policy} for policy in ("selective", "offload"))
FSDP, ZERO2, ZERO3 = ({"gpu_count": 8, "sharding": sharding} for sharding in ("fsdp", "zero2", "zero3"))
HYBRID = {"gpu_count": 16, "sharding": "hybrid"}
EVALUATED = {"per_device_eval_batch_size": 4}
NO_SIZE = {"dataset_examples": None}


def write(name, settings):
    """Settings are fields of the job, the run and the layout together. {"job": None} is a batch alone."""
    planned = launch(MODEL)
    job = {key: value for key, value in settings.items() if hasattr(planned.workload.job, key)}
    run = {key: value for key, value in settings.items() if hasattr(planned.run, key)}
    layout = {key: value for key, value in settings.items() if hasattr(planned.layout, key) or key == "instance"}
    assert {*job, *run, *layout} == settings.keys() - {"job"}
    configs, notices = write_configs(launch(None if "job" in settings else MODEL | job, run, **layout), [name])
    return configs[0], notices


def keys_of(config):
    """Every key by its dotted path. A script's are its constants and its calls' keywords, and Megatron's its flags."""
    if config.filename.endswith(".sh"):
        return {flag: value or True for flag, value in re.findall(r"^  --(\S+) ?(.*)$", config.content, re.MULTILINE)}
    if config.filename.endswith(".json"):
        return dict(flattened(json.loads(config.content)))
    if config.filename.endswith(".yaml"):
        return dict(flattened(next(yaml.safe_load_all(config.content))))
    keys = {}
    for node in ast.walk(ast.parse(config.content)):
        if isinstance(node, ast.keyword | ast.Assign):
            name = node.arg if isinstance(node, ast.keyword) else ast.unparse(node.targets[0])
            try:
                keys[name] = ast.literal_eval(node.value)
            except ValueError:
                keys[name] = ast.unparse(node.value)
    return dict(flattened(keys))


def flattened(tree, above=""):
    for key, value in tree.items():
        yield f"{above}{key}", value
        if isinstance(value, list):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from flattened(value, f"{above}{key}.")


KEYS = {
    "training_arguments": [
        ({}, {"output_dir": "output", "num_train_epochs": 1, "warmup_steps": 0, "bf16": True, "fp16": False,
              "optim": "adamw_torch_fused", "torch_compile": False, "use_liger_kernel": False, "dtype": "float32",
              "activation_checkpointing": False, "attn_implementation": "sdpa", "model.config.use_cache": False,
              "max_length": 1024, "ddp_find_unused_parameters": ABSENT, "eval_dataset": ABSENT, "packing": ABSENT}),
        ({"max_steps": 7, "drop_last": True},
         {"max_steps": 7, "num_train_epochs": ABSENT, "dataloader_drop_last": True}),
        (NO_SIZE | {"warmup_steps": 3}, {"warmup_steps": 3}),
        (NO_SIZE, {"warmup_steps": 0}),
        (NO_SIZE | {"warmup_ratio": 0.1, "trainer_version": "5.0"}, {"warmup_steps": 0.1}),
        ({"gpu_count": 2}, {"ddp_find_unused_parameters": False}),
        (EVALUATED, {"eval_strategy": "epoch", "per_device_eval_batch_size": 4, "eval_dataset": "data['test']",
                     "evaluation_path": "FILL_IN_EVALUATION_DATASET"}),
        ({"validation_fraction": 0.1, "packing": True},
         {"validation_fraction": 0.1, "packing": True, "eval_dataset": ABSENT, "seed": 0}),
        (PURE_BF16, {"bf16": False, "dtype": "bfloat16"}),
        (SELECTIVE | {"trainer_version": "5.16"},
         {"gradient_checkpointing_kwargs": {"use_reentrant": False, "every_n_layers": 2}}),
        (OFFLOADED | {"trainer_version": "5.17"}, {"gradient_checkpointing_kwargs.offload": True}),
        ({"trainer_version": "5.23"}, {"activation_checkpointing": False}),
        ({"trainer_version": "5.22"}, {"gradient_checkpointing": False}),
        ({"trainer_version": "4.56"}, {"dtype": "float32"}),
        ({"trainer_version": "4.55"}, {"torch_dtype": "float32"}),
        ({"trainer": "axolotl", "trainer_version": "0.19"}, {"dtype": "float32"}),
        ({"kernels": "fused", "loss": "fused_linear"}, {"use_liger_kernel": True, "liger_kernel_config": ABSENT}),
        ({"loss": "in_place", "trainer_version": "4.53"}, {"liger_kernel_config": {
            "cross_entropy": True, "fused_linear_cross_entropy": False,
            "rope": False, "rms_norm": False, "layer_norm": False, "swiglu": False, "geglu": False}}),
        (FSDP | {"trainer_version": "5.10"}, {"fsdp": True, "accelerator_config": ABSENT,
         "fsdp_config": {"version": 2, "reshard_after_forward": True, "cpu_offload": False,
                         "cpu_ram_efficient_loading": True, "state_dict_type": "SHARDED_STATE_DICT"}}),
        (FSDP | {"trainer_version": "5.9", "offload": "all", "gradient_accumulation_steps": 2},
         {"fsdp": "full_shard auto_wrap offload", "fsdp_config.version": 1, "fsdp_config.use_orig_params": True,
          "accelerator_config.gradient_accumulation_kwargs.sync_each_batch": True}),
        (HYBRID, {"fsdp": "hybrid_shard auto_wrap"}),
        (LORA, {"r": 8, "lora_alpha": 16, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}),
        (LORA | {"task": "sequence_classification"}, {"task_type": "SEQ_CLS"}),
        (LORA | {"model": "google/vit-base-patch16-224"},
         {"modules_to_save": ["classifier"], "image_size": 224, "model.config.use_cache": ABSENT}),
        (QLORA, {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True,
                 "bnb_4bit_compute_dtype": "bfloat16", "bnb_4bit_quant_storage": "bfloat16",
                 "quantization_config": "quantization"}),
        (QLORA | {"precision": "fp16_mixed"}, {"bnb_4bit_compute_dtype": "float16", "fp16": True}),
        (QLORA | {"precision": "fp32"}, {"bnb_4bit_compute_dtype": "float32"}),
    ],
    "trl": [
        ({}, {"dataset_name": ABSENT, "output_dir": "output", "packing": False, "packing_strategy": ABSENT,
              "use_peft": False, "use_liger_kernel": False, "beta": ABSENT}),
        ({"job": None}, {"model_name_or_path": "FILL_IN_MODEL", "max_length": ABSENT}),
        ({"validation_fraction": 0.1},
         {"datasets": [{"path": "json", "data_files": "FILL_IN_DATASET"}], "test_split_size": 0.1}),
        ({"packing": True}, {"packing": True, "packing_strategy": "bfd"}),
        (NO_SIZE | {"dataset_tokens": 10**6}, {"packing": True, "packing_strategy": "bfd_split"}),
        (EVALUATED, {"dataset_name": "FILL_IN_DATASET_FOLDER", "datasets": ABSENT}),
        ({"sequence_length": 1000}, {"pad_to_multiple_of": 8, "report_to": "none", "save_only_model": ABSENT}),
        (FSDP, {"fsdp_config.state_dict_type": "FULL_STATE_DICT", "save_only_model": True, "dtype": "bfloat16",
                "fsdp_config.cpu_ram_efficient_loading": True, "bf16": True, "pad_to_multiple_of": 128}),
        (FSDP | DPO, {"fsdp_config.cpu_ram_efficient_loading": False, "dtype": "float32", "learning_rate": 1e-6}),
        (FSDP | QLORA, {"fsdp_config.cpu_ram_efficient_loading": False, "learning_rate": 2e-4}),
        ({"packing": True, "attention": "flash_attention"},
         {"packing_strategy": "bfd", "attn_implementation": "flash_attention_2"}),
        (DPO, {"beta": 0.1, "packing": ABSENT}),
        ({"kernels": "fused"},
         {"use_liger_kernel": True, "liger_kernel_config": {"fused_linear_cross_entropy": False}}),
        (QLORA, {"lora_alpha": 32, "use_bnb_nested_quant": True, "bnb_4bit_quant_storage": "bfloat16"}),
    ],
    "axolotl": [
        ({}, {"datasets": [{"path": "FILL_IN_DATASET", "type": "chat_template"}], "output_dir": "output",
              "learning_rate": 2e-5, "sample_packing": False, "rl": ABSENT, "tensor_parallel_size": ABSENT,
              "attn_implementation": "sdpa", "plugins": ABSENT, "test_datasets": ABSENT, "fp16": False}),
        (DPO, {"rl": "dpo", "datasets.0.type": "chat_template.default"}),
        (NO_SIZE | {"warmup_ratio": 0.1}, {"warmup_ratio": 0.1, "warmup_steps": ABSENT}),
        (NO_SIZE | {"dataset_tokens": 10**6}, {"sample_packing": True}),
        (EVALUATED, {"eval_batch_size": 4, "test_datasets": [
            {"path": "FILL_IN_EVALUATION_DATASET", "type": "chat_template", "split": "train"}]}),
        (EVALUATED | {"validation_fraction": 0.1}, {"val_set_size": 0.1, "test_datasets": ABSENT}),
        ({"trainer": "axolotl", "trainer_version": "0.20"}, {"sdp_attention": True, "attn_implementation": ABSENT}),
        ({"trainer": "axolotl", "trainer_version": "0.21"}, {"attn_implementation": "sdpa"}),
        (LORA, {"adapter": "lora", "learning_rate": 2e-4, "lora_alpha": 16, "lora_target_linear": True,
                "lora_mlp_kernel": False, "lora_qkv_kernel": False, "lora_o_kernel": False}),
        (LORA | {"precision": "fp16_mixed"}, {"fp16": True, "bf16": False}),
        (INT8, {"adapter": "lora", "load_in_8bit": True}),
        (NF4, {"adapter": "qlora", "bnb_config_kwargs.bnb_4bit_use_double_quant": False}),
        (QLORA | EXPERTS | {"quantize_experts": True, "lora_targets": ["q_proj"]}, {"quantize_moe_experts": True}),
        ({"kernels": "fused"}, {"plugins": ["axolotl.integrations.liger.LigerPlugin"], "liger_rope": True,
                                "liger_rms_norm": True, "liger_glu_activation": True}),
        ({"loss": "chunked"}, {"chunked_cross_entropy": True, "plugins": ABSENT}),
        (CHECKPOINTED, {"gradient_checkpointing_kwargs": {"use_reentrant": False}, "activation_offloading": False}),
        (ZERO2, {"deepspeed": "deepspeed.json", "max_grad_norm": 1.0}),
        (FSDP | {"optimizer": "adamw_8bit"},
         {"optimizer": "adamw_torch_8bit", "fsdp_version": 2, "dp_shard_size": ABSENT,
         "fsdp_config": {"offload_params": False, "reshard_after_forward": True,
                         "auto_wrap_policy": "TRANSFORMER_BASED_WRAP", "cpu_ram_efficient_loading": True,
                         "state_dict_type": "SHARDED_STATE_DICT", "final_state_dict_type": "FULL_STATE_DICT"}}),
        (HYBRID | {"tensor_parallel_size": 2}, {"dp_shard_size": 4, "dp_replicate_size": 2, "tensor_parallel_size": 2}),
    ],
    "llama_factory": [
        ({}, {"stage": "sft", "do_train": True, "dataset": "train", "template": "FILL_IN_TEMPLATE",
              "output_dir": "output", "packing": False, "val_size": ABSENT, "pref_loss": ABSENT, "pure_bf16": False,
              "flash_attn": "sdpa", "enable_liger_kernel": False, "eval_dataset": ABSENT}),
        (NO_SIZE | {"warmup_ratio": 0.1}, {"warmup_ratio": 0.1}),
        (EVALUATED, {"eval_dataset": "evaluation"}),
        ({"attention": "flash_attention"}, {"flash_attn": "fa2"}),
        (LORA, {"lora_target": "all", "pure_bf16": False}),
        (INT8, {"quantization_bit": 8, "double_quantization": False}),
        (CHECKPOINTED, {"use_unsloth_gc": False, "use_reentrant_gc": False, "disable_gradient_checkpointing": False}),
    ],
    "torchtune": [
        ({}, {"model._component_": "torchtune.models.llama3_2.llama3_2_1b", "output_dir": "output",
              "model_dir": "FILL_IN_DOWNLOADED_MODEL_FOLDER", "resume_from_checkpoint": False,
              "seed": 0, "shuffle": True,
              "tokenizer": {"_component_": "torchtune.models.llama3.llama3_tokenizer",
                            "path": "${model_dir}/original/tokenizer.model", "max_seq_len": 1024},
              "checkpointer": {"_component_": "torchtune.training.FullModelHFCheckpointer",
                               "checkpoint_dir": "${model_dir}", "checkpoint_files": ["FILL_IN_EACH_SAFETENSORS_FILE"],
                               "output_dir": "${output_dir}", "model_type": "LLAMA3_2"},
              "dataset": {"_component_": "torchtune.datasets.chat_dataset", "source": "json",
                          "data_files": "FILL_IN_DATASET", "conversation_column": "messages",
                          "conversation_style": "openai",
                          "split": "train", "packed": False},
              "optimizer": {"_component_": "torch.optim.AdamW", "fused": True, "lr": 2e-5}, "optimizer_in_bwd": False,
              "lr_scheduler._component_": "torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup",
              "metric_logger": {"_component_": "torchtune.training.metric_logging.DiskLogger",
                                "log_dir": "${output_dir}/logs"},
              "epochs": 1, "max_steps_per_epoch": None, "device": "cuda", "ref_checkpointer": ABSENT,
              "save_adapter_weights_only": ABSENT, "tensor_parallel_dim": ABSENT, "tensor_parallel_plan": ABSENT,
              "fsdp_cpu_offload": ABSENT, "data_parallel_shard_dim": ABSENT}),
        ({"job": None}, {"dataset": {"packed": False, "split": "train"}, "tokenizer": ABSENT}),
        (LORA, {"model.lora_attn_modules": ["q_proj", "k_proj", "v_proj", "output_proj"], "model.lora_alpha": 16,
                "optimizer.lr": 2e-4, "optimizer_in_bwd": ABSENT, "save_adapter_weights_only": True}),
        (DPO, {"loss._component_": "torchtune.rlhf.loss.DPOLoss", "ref_checkpointer.model_type": "LLAMA3_2",
               "dataset._component_": "torchtune.datasets.preference_dataset", "dataset.packed": ABSENT}),
        (DPO | LORA, {"ref_checkpointer": ABSENT}),
        ({"max_steps": 10_000}, {"epochs": 1, "max_steps_per_epoch": 10_000}),
        ({"epochs": 1.5}, {"epochs": 2, "max_steps_per_epoch": 7500}),
        ({"validation_fraction": 0.07}, {"dataset.split": "train[:93%]"}),
        ({"optimizer": "sgd_momentum"}, {"optimizer._component_": "torch.optim.SGD", "optimizer.momentum": 0.9}),
        ({"loss": "in_place"}, {"loss._component_": "torchtune.modules.loss.CEWithChunkedOutputLoss"}),
        (HYBRID | {"loss": "chunked"}, {"loss._component_": "torchtune.modules.loss.LinearCrossEntropyLoss",
                                        "data_parallel_shard_dim": 8, "data_parallel_replicate_dim": 2}),
        (FSDP | {"tensor_parallel_size": 2},
         {"tensor_parallel_plan._component_": "torchtune.models.llama3.base_llama_tp_plan"}),
        (FSDP | SELECTIVE, {"enable_activation_checkpointing": False, "ac_mode": "selective", "ac_option": 2}),
        ({"model": "Qwen/Qwen2.5-7B-Instruct"}, {"model._component_": "torchtune.models.qwen2_5.qwen2_5_7b_instruct",
         "tokenizer.path": "${model_dir}/vocab.json", "tokenizer.merges_file": "${model_dir}/merges.txt"}),
        ({"model": "mistralai/Mistral-7B-v0.1"}, {"tokenizer.path": "${model_dir}/tokenizer.model"}),
        ({"model": "gpt2"}, {"model._component_": "torchtune.models.FILL_IN.FILL_IN_BUILDER",
                             "checkpointer.model_type": "FILL_IN_MODEL_TYPE"}),
    ],
    "lightning": [
        ({}, {"accelerator": "auto", "devices": 1, "num_nodes": 1, "accumulate_grad_batches": 1, "max_epochs": 1,
              "max_steps": ABSENT, "precision": "bf16-mixed", "loader_args": {"batch_size": 1, "drop_last": False},
              "warmup_steps": 0, "lr": 2e-5, "fused": True, "strategy": "strategy"}),
        ({"job": None, "warmup_ratio": 0.1} | NO_SIZE, {"warmup_ratio": 0.1, "max_epochs": 1}),
        ({"epochs": 1.5}, {"max_epochs": -1, "max_steps": 15_000}),
        ({"epochs": 2, "max_steps": 5}, {"max_epochs": -1, "max_steps": 5}),
        ({"epochs": 2, "max_steps": 5, "trainer": "lightning"}, {"max_epochs": 2, "max_steps": 5}),
        (PURE_BF16, {"precision": "bf16-true"}),
        (LORA, {"precision": "bf16-mixed", "lr": 2e-4}),
        ({"precision": "fp16_mixed"}, {"precision": "16-mixed"}),
        ({"precision": "fp32"}, {"precision": "32-true"}),
        (ZERO3 | {"offload": "optimizer"}, {"stage": 3, "offload_optimizer": True, "offload_parameters": False,
                                            "optimizer": "deepspeed.ops.adam.DeepSpeedCPUAdam(trained, lr=2e-05)"}),
        (ZERO2, {"stage": 2, "offload_optimizer": False, "fused": True}),
        (FSDP, {"sharding_strategy": "FULL_SHARD", "state_dict_type": "sharded", "use_orig_params": True}),
        (HYBRID, {"sharding_strategy": "HYBRID_SHARD", "device_mesh": (2, 8), "devices": 8, "num_nodes": 2}),
    ],
    "megatron": [
        ({}, {"micro-batch-size": "1", "seq-length": "1024", "tensor-model-parallel-size": "1", "train-iters": "10000",
              "pipeline-model-parallel-size": "1", "context-parallel-size": "1", "lr-warmup-iters": "0", "bf16": True,
              "grad-reduce-in-bf16": ABSENT, "fp16": ABSENT, "optimizer": "adam", "sgd-momentum": ABSENT,
              "attention-backend": "auto", "sequence-parallel": ABSENT, "use-distributed-optimizer": ABSENT,
              "use-megatron-fsdp": ABSENT, "optimizer-cpu-offload": ABSENT, "cross-entropy-loss-fusion": ABSENT,
              "use-precision-aware-optimizer": ABSENT, "pipeline-model-parallel-layout": ABSENT}),
        ({"job": None, "warmup_ratio": 0.1} | NO_SIZE,
         {"seq-length": "FILL_IN_LENGTH", "train-iters": "FILL_IN_STEPS", "lr-warmup-fraction": "0.1"}),
        ({"validation_fraction": 0.1}, {"split": "0.9,0.1,0"}),
        ({"precision": "fp16_mixed", "optimizer": "sgd", "attention": "eager", "loss": "in_place"},
         {"fp16": True, "bf16": ABSENT, "optimizer": "sgd", "sgd-momentum": "0", "attention-backend": "unfused",
          "cross-entropy-loss-fusion": True}),
        ({"gpu_count": 4, "tensor_parallel_size": 2, "sharding": "zero1", "offload": "optimizer"},
         {"sequence-parallel": True, "use-distributed-optimizer": True, "use-megatron-fsdp": ABSENT,
          "optimizer-cpu-offload": True, "use-precision-aware-optimizer": True}),
        (ZERO2, {"use-megatron-fsdp": True, "data-parallel-sharding-strategy": "optim_grads",
                 "ckpt-format": "fsdp_dtensor", "num-distributed-optimizer-instances": ABSENT}),
        (HYBRID, {"data-parallel-sharding-strategy": "optim_grads_params", "num-distributed-optimizer-instances": "2"}),
        (CHECKPOINTED, {"recompute-granularity": "full", "recompute-method": "uniform", "recompute-num-layers": "1"}),
    ],
    "deepspeed": [
        ({}, {"zero_optimization": {"stage": 0}, "gradient_clipping": 1.0, "zero_allow_untested_optimizer": True,
              "bf16.enabled": True, "fp16.enabled": False, "zero_force_ds_cpu_optimizer": ABSENT,
              "tensor_parallel": ABSENT}),
        (ZERO2 | {"tensor_parallel_size": 2}, {"train_batch_size": 4, "tensor_parallel.autotp_size": 2,
         "zero_optimization": {"stage": 2, "reduce_bucket_size": 2e8, "allgather_bucket_size": 2e8}}),
        (ZERO3 | {"offload": "all"}, {"zero_optimization.stage3_gather_16bit_weights_on_model_save": True,
         "zero_optimization.offload_optimizer": {"device": "cpu", "pin_memory": True},
         "zero_optimization.offload_param": {"device": "cpu", "pin_memory": True},
         "zero_force_ds_cpu_optimizer": False}),
    ],
    "accelerate": [
        ({}, {"compute_environment": "LOCAL_MACHINE", "distributed_type": "NO", "num_processes": 1, "num_machines": 1,
              "machine_rank": 0, "use_cpu": False, "mixed_precision": "bf16", "main_process_ip": ABSENT,
              "dynamo_config": ABSENT, "parallelism_config": ABSENT}),
        (PURE_BF16 | {"gpu_count": 2, "kernels": "compiled"},
         {"distributed_type": "MULTI_GPU", "mixed_precision": "no", "dynamo_config.dynamo_backend": "INDUCTOR"}),
        (ZERO2, {"mixed_precision": ABSENT,
                 "deepspeed_config": {"deepspeed_config_file": "deepspeed.json", "zero3_init_flag": False}}),
        (ZERO3 | {"gpu_count": 16}, {"deepspeed_config.deepspeed_multinode_launcher": "standard",
         "deepspeed_config.zero3_init_flag": True, "main_process_ip": "FILL_IN_FIRST_NODE",
         "main_process_port": 29500}),
        (FSDP, {"fsdp_config": {"fsdp_version": 2, "fsdp_auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
                                "fsdp_reshard_after_forward": True, "fsdp_offload_params": False,
                                "fsdp_cpu_ram_efficient_loading": True, "fsdp_state_dict_type": "SHARDED_STATE_DICT"}}),
        ({"gpu_count": 8, "tensor_parallel_size": 2}, {"parallelism_config": {
            "parallelism_config_dp_shard_size": 1, "parallelism_config_dp_replicate_size": 4,
            "parallelism_config_tp_size": 2, "parallelism_config_cp_size": 1}}),
    ],
    "skypilot": [
        ({"gpu": "a100-40gb", "gpu_count": 2},
         {"resources": {"accelerators": "A100:2"}, "name": "train", "workdir": ".",
          "file_mounts": {"/saved": {"name": "FILL_IN_BUCKET", "mode": "MOUNT"}}}),
        ({"job": None}, {"resources.accelerators": "FILL_IN_GPU:1"}),
        ({"instance": Instance(name="a3", provider="gcp", region="us-east1", gpus_per_node=8)},
         {"resources": {"accelerators": "H100:8", "infra": "gcp/us-east1", "instance_type": "a3"}}),
        ({"instance": Instance(name="x", provider="runpod-secure", region="eu", gpus_per_node=1)},
         {"resources": {"accelerators": "H100-SXM:1", "infra": "runpod"}}),
    ],
    "kubernetes": [
        ({}, {"apiVersion": "batch/v1", "kind": "Job", "metadata.name": "train", "spec.completionMode": "Indexed",
              "spec.parallelism": 1, "spec.backoffLimit": 0, "spec.template.spec": {
                  "restartPolicy": "Never", "nodeSelector": {"nvidia.com/gpu.product": "FILL_IN_LABEL_OF_h100"},
                  "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
                  "containers": [{"name": "train", "image": "FILL_IN_IMAGE", "workingDir": "/workspace",
                                  "command": ["bash", "-c", "set -e\npip install -r requirements.txt\n"
                                                            "torchrun --nnodes 1 --nproc_per_node 1 train.py\n"],
                                  "resources": {"limits": {"nvidia.com/gpu": 1}},
                                  "volumeMounts": [{"name": "shared-memory", "mountPath": "/dev/shm"},
                                                   {"name": "workspace", "mountPath": "/workspace"}]}],
                  "volumes": [{"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
                              {"name": "workspace", "persistentVolumeClaim": {"claimName": "FILL_IN_VOLUME_CLAIM"}}]}}),
        ({"gpu": "mi300x"}, {"spec.template.spec.containers.0.resources.limits": {"amd.com/gpu": 1},
         "spec.template.spec.nodeSelector": {"amd.com/gpu.product-name": "FILL_IN_LABEL_OF_mi300x"}}),
        ({"instance": CATALOG.instances[0]},
         {"spec.template.spec.nodeSelector": {"node.kubernetes.io/instance-type": CATALOG.instances[0].name}}),
    ],
}  # fmt: skip


@pytest.mark.parametrize(("name", "settings", "wanted"), [(name, *case) for name in KEYS for case in KEYS[name]])
def test_keys(name, settings, wanted):
    found = keys_of(write(name, settings)[0])
    assert {key: found.get(key, ABSENT) for key in wanted} == wanted


@pytest.mark.parametrize(("name", "settings", "text"), [
    ("trl", {}, " -m trl.scripts.sft --config trl.yaml\n"),
    ("trl", DPO, " -m trl.scripts.dpo --config trl.yaml\n"),
    ("axolotl", {}, "torchrun --nnodes 1 --nproc_per_node 1 -m axolotl.cli.train axolotl.yaml\n"),
    ("llama_factory", {"gpu_count": 12}, "--nnodes 2 --nproc_per_node 6 "),
    ("llama_factory", {}, " -m llamafactory.launcher llama_factory.yaml\n"),
    ("torchtune", {}, "tune run full_finetune_single_device --config torchtune.yaml\n"),
    ("torchtune", {}, "For torchtune 0.6."),
    ("torchtune", {"loss": "fused_linear"}, "For torchtune from its main branch."),
    ("torchtune", DPO, " full_dpo_distributed "),
    ("torchtune", DPO | LORA, " lora_dpo_single_device "),
    ("torchtune", FSDP | LORA, "--nproc_per_node 8 lora_finetune_distributed "),
    ("training_arguments", QLORA, "from peft import LoraConfig, get_peft_model\nfrom transformers import "
                                  "AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, Trainer, "),
    ("training_arguments", LORA, "    model = get_peft_model(model, adapters)\n"),
    ("training_arguments", LORA | ZERO3, "get_peft_model(model, adapters, autocast_adapter_dtype=False)\n"),
    ("training_arguments", {}, "    return model\n"),
    ("lightning", {}, 'strategy = "auto"\n'),
    ("lightning", {"gpu_count": 2}, 'strategy = "ddp"\n'),
    ("lightning", {"optimizer": "adamw_8bit"}, "\nimport bitsandbytes\nimport lightning\nimport torch\n"),
    ("lightning", CHECKPOINTED | {"kernels": "compiled"},
     'self.model.gradient_checkpointing_enable({"use_reentrant": False})\n        self.model.compile()\n'),
    ("megatron", {}, " pretrain_gpt.py "),
    ("megatron", QLORA, "must add LoRA of rank 16 on a base quantised as nf4_double."),
    ("slurm", {}, "#SBATCH --job-name=train\n#SBATCH --nodes=1\n#SBATCH --ntasks-per-node=1\n"),
    ("slurm", {}, "#SBATCH --mem=0\n#SBATCH --time=3:01:00\n"),  # 2.51 hours, rounded up, and 30 minutes
    ("slurm", ZERO2, "beside train.py, deepspeed.json and requirements.txt: sbatch train.sbatch\n"),
    ("kubernetes", HYBRID, 'export NODE_RANK="$JOB_COMPLETION_INDEX" MASTER_ADDR=train-0.train\n'),
    ("kubernetes", HYBRID, "  clusterIP: None\n  publishNotReadyAddresses: true\n  selector:\n    job-name: train\n"),
    ("accelerate", HYBRID, "--config_file accelerate.yaml --machine_rank NODE_RANK YOUR_SCRIPT\n"),
])  # fmt: skip
def test_commands_and_code(name, settings, text):
    assert text in write(name, settings)[0].content


@pytest.mark.parametrize(("name", "settings", "field"), [
    *((name, {"trainer": "torchtune", "max_steps_per_epoch": 5}, "run.max_steps_per_epoch")
      for name in ("training_arguments", "axolotl", "lightning")),
    *((name, {"task": "sequence_classification"}, "job.task") for name in ("trl", "axolotl", "torchtune", "megatron")),
    *((name, QLORA | EXPERTS | {"quantize_experts": True}, "job.quantize_experts")
      for name in ("training_arguments", "trl", "axolotl", "llama_factory")),
    *((name, {"offload": "optimizer"}, "layout.offload")
      for name in ("training_arguments", "axolotl", "lightning", "deepspeed", "accelerate")),
    *((name, {"gpu_count": 2, "pipeline_parallel_size": 2}, "layout.pipeline_parallel_size")
      for name in ("axolotl", "torchtune", "lightning", "deepspeed", "accelerate")),
    *((name, EVALUATED, "layout.per_device_eval_batch_size") for name in ("torchtune", "lightning", "megatron")),
    *((name, OFFLOADED, "layout.checkpoint_policy") for name in ("lightning", "megatron")),
    *((name, {"kernels": "fused"}, "job.kernels") for name in ("torchtune", "lightning")),
    *((name, {"loss": "chunked"}, "job.loss") for name in ("lightning", "megatron")),
    *((name, DPO | {"loss": "chunked"}, "job.loss") for name in ("torchtune", "llama_factory")),
    *((name, {"precision": "fp16_mixed"}, "job.precision") for name in ("axolotl", "torchtune")),
    ("training_arguments", NO_SIZE | {"warmup_ratio": 1}, "run.warmup_ratio"),
    ("training_arguments", OFFLOADED | {"trainer_version": "5.16"}, "layout.checkpoint_policy"),
    ("training_arguments", {"kernels": "fused", "trainer_version": "4.52"}, "job.loss"),
    ("trl", DPO | NO_SIZE | {"dataset_tokens": 10**6}, "run.dataset_tokens"),
    ("axolotl", DPO | QLORA | FSDP, "layout.sharding"),
    ("llama_factory", LORA | {"precision": "fp32"}, "job.precision"),
    ("llama_factory", {"kernels": "compiled", "loss": "chunked"}, "job.loss"),
    ("torchtune", NO_SIZE | {"warmup_ratio": 0.1}, "run.warmup_ratio"),
    ("torchtune", {"max_steps": 10_001}, "run.max_steps"),
    ("torchtune", {"validation_fraction": 0.005}, "run.validation_fraction"),
    ("torchtune", FSDP | LORA | {"tensor_parallel_size": 2}, "layout.tensor_parallel_size"),
    *(("torchtune", {"trainer": "torchtune", "trainer_version": "0.6"} | settings, field) for settings, field in (
        ({"model": "Qwen/Qwen3-8B"}, "job.model"), ({"loss": "fused_linear"}, "job.loss"), (HYBRID, "layout.sharding"),
        (FSDP | {"context_parallel_size": 2}, "layout.context_parallel_size"))),
    ("lightning", NO_SIZE | {"epochs": 1.5}, "run.epochs"),
    ("lightning", ZERO2 | {"offload": "optimizer", "optimizer": "sgd"}, "job.optimizer"),
    ("megatron", {"precision": "bf16"}, "job.precision"),
    ("megatron", ZERO3 | {"offload": "all"}, "layout.offload"),
    ("deepspeed", ZERO2 | {"context_parallel_size": 2}, "layout.context_parallel_size"),
    ("accelerate", ZERO2 | {"tensor_parallel_size": 2}, "layout.tensor_parallel_size"),
    ("accelerate", HYBRID | {"context_parallel_size": 16}, "layout.sharding"),
])  # fmt: skip
def test_refusals(name, settings, field):
    with pytest.raises(RefusalError, match=f"which the {name} format cannot express") as caught:
        write(name, settings)
    assert (caught.value.reason, caught.value.field) == ("UNSUPPORTED", field)


@pytest.mark.parametrize(("name", "settings", "substitute"), [
    *((name, SELECTIVE, "full for layout.checkpoint_policy")
      for name in ("axolotl", "llama_factory", "torchtune", "lightning", "megatron")),
    *((name, LORA | EXPERTS, "all but the fused experts for job.lora_targets")
      for name in ("axolotl", "llama_factory")),
    ("training_arguments", SELECTIVE | {"trainer_version": "5.15"}, "full for layout.checkpoint_policy"),
    ("training_arguments", FSDP | {"offload": "optimizer"}, "all for layout.offload"),
    ("training_arguments", {"loss": "chunked"}, "fused_linear for job.loss"),
    ("training_arguments", PURE_BF16 | ZERO2, "takes its number format from, for job.autocast"),
    ("axolotl", {}, "16-bit weights with no fp32 copy for job.precision"),
    ("axolotl", PURE_BF16, "autocast for job.autocast"),
    ("llama_factory", {"loss": "fused_linear"}, "fused for job.kernels"),
    ("llama_factory", LORA | {"precision": "bf16_mixed"}, "a frozen base in 16 bits for job.precision"),
    ("torchtune", {}, "pure bf16 for job.precision; no autocast for job.autocast"),
    ("torchtune", {"attention": "eager"}, "sdpa for job.attention"),
    ("torchtune", {"gpu_count": 2}, "fsdp for layout.sharding"),
    ("torchtune", NF4, "nf4_double for job.quantization"),
    ("megatron", {}, "fused for job.kernels"),
])  # fmt: skip
def test_substitutes(name, settings, substitute):
    assert substitute in write(name, settings)[1][-1].message


@pytest.mark.parametrize(("name", "settings", "wanted"), [
    ("torchtune", PURE_BF16 | {"model": "gpt2"}, ["config_needs_a_builder"]),
    ("megatron", LORA | {"kernels": "fused"}, ["config_needs_a_script"]),
    ("megatron", {"job": None, "per_device_batch_size": 7}, []),
    ("lightning", {"epochs": 1.5}, ["config_counts_steps_differently"]),
    ("trl", {"job": None, "trainer": "textbook", "epochs": 1.00001}, ["config_counts_steps_differently"]),
    ("trl", {"job": None, "trainer": "textbook", "drop_last": True, "gradient_accumulation_steps": 7},
     ["config_counts_steps_differently"]),
    ("trl", {"loss": "fused_linear"}, ["config_needs_more_memory"]),
])  # fmt: skip
def test_warnings(name, settings, wanted):
    assert codes(write(name, settings)[1]) == wanted
