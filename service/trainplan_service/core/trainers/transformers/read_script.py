"""What a script does around TrainingArguments: how it loads the model, and what it passes to Trainer."""

from dataclasses import dataclass
from math import ceil

from trainplan_service.core.configs.reading.habits import Resolved
from trainplan_service.core.configs.reading.options import Setting, usual
from trainplan_service.core.configs.reading.reading import Reading, setting
from trainplan_service.core.configs.reading.source import Computed, Source
from trainplan_service.core.hardware import SHARDS_WEIGHTS
from trainplan_service.core.trainers.transformers import releases
from trainplan_service.core.trainers.transformers.read_arguments import EVALUATION_BATCH
from trainplan_service.core.trainers.transformers.read_habits import (
    TrainerHabits,
    prepared_weights,
    refuse_fp16_gradients,
)

PLAIN_TRAINERS = ("Trainer", "Seq2SeqTrainer", "SFTTrainer")  # Another class may compute any loss.
LANGUAGE_TASKS = ("causal_lm", "seq2seq_lm", "masked_lm")  # The others have a few logits for each example.


@dataclass
class ScriptHabits(TrainerHabits):
    prepares_for_kbit: Setting
    flattens_batches: Setting
    passes_mask: Setting  # None unless the script says so in a constant, as the written ones do
    fills_rows: Setting  # run_clm.py cuts the text into blocks of one size.
    has_device_map: Setting
    loads_before_arguments: bool
    asks_for_cache: Setting  # None if from_pretrained is not told
    computes_metrics: Setting
    reduces_logits: bool
    batches_gathered: Setting  # before they leave the GPU; None for all of them

    def fp32_weights(self, resolved: Resolved) -> Setting | None:
        return self.prepares_for_kbit.gives(prepared_weights(resolved)) if self.prepares_for_kbit.value else None

    def padding_free(self, resolved: Resolved) -> Setting | None:
        return self.flattens_batches

    def padding_mask(self, resolved: Resolved) -> Setting | None:
        if self.passes_mask.value is not None:
            return self.passes_mask
        return None if self.fills_rows.value else super().padding_mask(resolved)

    def use_cache(self, resolved: Resolved) -> Setting | None:
        """Before transformers 5, Trainer left the model's cache on. Checkpointing turns it off."""
        if resolved.options.transformers_release.value >= releases.VERSION_5 or resolved.job.task not in LANGUAGE_TASKS:
            return super().use_cache(resolved)
        is_on = self.asks_for_cache.value is not False
        return self.asks_for_cache.gives(is_on and not resolved.layout.gradient_checkpointing)

    def evaluation_loss(self, resolved: Resolved) -> Setting | None:
        if self._needs_logits(resolved):
            return self.computes_metrics.gives("standard")
        return super().evaluation_loss(resolved)

    def gathered_predictions(self, resolved: Resolved) -> Setting | None:
        """Trainer's `evaluation_loop` gathers the logits of every rank onto each of them."""
        if not self._needs_logits(resolved):
            return None
        reading, layout = resolved.reading, resolved.layout
        if self.reduces_logits:
            reading.assumptions.append("preprocess_logits_for_metrics leaves a few values a token, as an argmax does.")
            return None
        held_out = _held_out_examples(resolved)
        if layout.host_memory_bytes and self.batches_gathered.key == "eval_accumulation_steps":
            reading.report_unmodeled(self.computes_metrics.key, "adds")  # The host ends up with all the logits.
        if batches := self.batches_gathered.value:
            examples = batches * (layout.per_device_eval_batch_size or 1) * layout.gpu_count
            return self.batches_gathered.gives(min(examples, held_out or examples))
        if held_out:
            return self.batches_gathered.gives(held_out)
        reading.report_unmodeled(self.computes_metrics.key, "adds")
        message = (
            "compute_metrics gathers the logits of the whole evaluation set on the GPU. Give its size as "
            "job.gathered_predictions, or pass preprocess_logits_for_metrics to Trainer."
        )
        reading.warn("predictions_gathered", message)
        return None

    def _needs_logits(self, resolved: Resolved) -> bool:
        evaluates = bool(resolved.layout.per_device_eval_batch_size)
        return evaluates and self.computes_metrics.value and resolved.job.task in LANGUAGE_TASKS

    def loading(self, resolved: Resolved) -> Setting | None:
        sharding = resolved.layout.sharding
        if self.has_device_map.value:
            return self.has_device_map.gives("each_gpu" if sharding in SHARDS_WEIGHTS else "sharded")
        if self.loads_before_arguments and sharding in SHARDS_WEIGHTS and resolved.job.method != "qlora":
            message = "Every rank loads the whole model, because from_pretrained comes before TrainingArguments."
            resolved.reading.warn("loaded_before_arguments", message)
            return usual("host_then_gpu" if sharding == "zero3" else "host_each_rank")
        return super().loading(resolved)

    def review(self, resolved: Resolved) -> None:
        super().review(resolved)
        refuse_fp16_gradients(resolved)


def _held_out_examples(resolved: Resolved) -> int:
    """Zero when the run does not say."""
    return ceil((resolved.run.dataset_examples or 0) * resolved.run.validation_fraction)


def read_script(source: Source, reading: Reading) -> ScriptHabits:
    def passed(key: str) -> Setting:
        """Whether the script passes it. Its value is code, and so is not read."""
        is_passed = source.peek(key) is not None
        source.mark_read(key)
        return Setting(value=is_passed, key=key, in_file=is_passed)

    if (source.text("Trainer.class") or "Trainer") not in PLAIN_TRAINERS:
        reading.mark_unmodeled(source, "Trainer.class", "adds")
    if "BitsAndBytesConfig" in source.tree:
        reading.mark_harmless(source, "from_pretrained.quantization_config")
    if source.peek("from_pretrained.device_map") is not None:  # It may also spread one model over several GPUs.
        reading.mark_unmodeled(source, "from_pretrained.device_map", "saves")
    gathers = passed("set_state_dict_type")
    if gathers.value and not reading.options.saves_full_state_dict.value:  # for the final model, and no checkpoint
        reading.options.saves_full_state_dict, reading.options.saves_optimizer = gathers, gathers.gives(False)
    computes_metrics = passed("Trainer.compute_metrics")
    if computes_metrics.value:  # The script evaluates, even if not on a schedule.
        reading.read_keys(source, [EVALUATION_BATCH])
        computes_metrics = computes_metrics.gives(not source.flag_if_literal("prediction_loss_only"))
    reduces_logits = passed("Trainer.preprocess_logits_for_metrics").value
    return ScriptHabits(
        prepares_for_kbit=passed("prepare_model_for_kbit_training"),
        flattens_batches=passed("DataCollatorWithFlattening"),
        passes_mask=setting(source.flag_if_literal("padding_mask"), source, "padding_mask"),
        fills_rows=passed("block_size"),
        has_device_map=passed("from_pretrained.device_map"),
        loads_before_arguments=bool(source.flag("from_pretrained.before_arguments")),
        asks_for_cache=setting(
            source.flag_if_literal("from_pretrained.use_cache"), source, "from_pretrained.use_cache"
        ),
        computes_metrics=computes_metrics,
        reduces_logits=reduces_logits,
        batches_gathered=_read_batches_gathered(source) if computes_metrics.value else usual(None),
    )


def _read_batches_gathered(source: Source) -> Setting:
    if source.flag_if_literal("batch_eval_metrics"):
        return setting(1, source, "batch_eval_metrics")
    key = "eval_accumulation_steps"
    return setting(None if isinstance(source.peek(key), Computed) else source.count(key, least=1), source, key)
