"""The keys of Trainer, of model loading and of PEFT that both readers and writers use."""

from typing import NamedTuple

from trainplan_service.core.configs.keys import Key

BATCH_KEYS = (
    Key("layout.per_device_batch_size", "per_device_train_batch_size", "count", default=8),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", default=1),
    Key("run.drop_last", "dataloader_drop_last", "flag", default=False),
)
LORA_KEYS = (
    Key("job.lora_rank", "r", "count", default=8),
    Key("job.lora_dropout", "lora_dropout", "number", default=0.0),
)
# In these two tables, the first name of a value is the one written.
OPTIMIZERS = {
    "adamw_torch_fused": "adamw_fused", "adamw_apex_fused": "adamw_fused",
    "adamw_torch": "adamw_foreach", "adamw_hf": "adamw_foreach",
    "adamw_bnb_8bit": "adamw_8bit", "adamw_8bit": "adamw_8bit", "adamw_torch_8bit": "adamw_8bit",
    "ao_adamw_8bit": "adamw_8bit", "ao_adamw_fp8": "adamw_8bit",
    "adamw_torch_4bit": "adamw_4bit", "ao_adamw_4bit": "adamw_4bit",
    "paged_adamw_8bit": "paged_adamw_8bit", "paged_adamw_32bit": "paged_adamw_32bit",
    "adafactor": "adafactor", "sgd": "sgd",
}  # fmt: skip
ATTENTION = {
    "sdpa": "sdpa", "eager": "eager", "flash_attention_2": "flash_attention", "flash_attention_3": "flash_attention",
    "flash_attention_4": "flash_attention", "flash_attention_torch": "flash_attention",
    "kernels-community/flash-attn": "flash_attention", "kernels-community/flash-attn2": "flash_attention",
    "kernels-community/flash-attn3": "flash_attention", "kernels-community/vllm-flash-attn3": "flash_attention",
    # These keep no scores either.
    "flex_attention": "flash_attention", "xformers": "flash_attention", "varlen": "flash_attention",
    "sage": "flash_attention",
}  # fmt: skip


class TaskNames(NamedTuple):
    model_class: str
    peft_task_type: str | None


TASKS = {
    "causal_lm": TaskNames(model_class="AutoModelForCausalLM", peft_task_type="CAUSAL_LM"),
    "sequence_classification": TaskNames(model_class="AutoModelForSequenceClassification", peft_task_type="SEQ_CLS"),
    "seq2seq_lm": TaskNames(model_class="AutoModelForSeq2SeqLM", peft_task_type="SEQ_2_SEQ_LM"),
    "masked_lm": TaskNames(model_class="AutoModelForMaskedLM", peft_task_type=None),
    "image_classification": TaskNames(model_class="AutoModelForImageClassification", peft_task_type=None),
}
