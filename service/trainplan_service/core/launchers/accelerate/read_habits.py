"""How a model is loaded, accumulated and saved under accelerate. Trainer's habits build on these."""

from trainplan_service.core.configs.reading.habits import Habits, Resolved
from trainplan_service.core.configs.reading.options import Setting, usual
from trainplan_service.core.hardware import FSDP, SHARDS_WEIGHTS


class AccelerateHabits(Habits):
    def loading(self, resolved: Resolved) -> Setting | None:
        """See `get_init_context` and `_load_pretrained_model` in transformers' modeling_utils.py."""
        sharding, options = resolved.layout.sharding, resolved.options
        if resolved.job.method == "qlora":
            # bitsandbytes quantises each tensor on the rank's own GPU, and nothing is sharded until all are there.
            return usual("each_gpu" if sharding in SHARDS_WEIGHTS else "sharded")
        if sharding in FSDP:
            # In fp32, transformers 5.27.1 was measured to make a whole copy on every rank, whatever the file asks.
            one_rank = options.loads_on_one_rank
            is_loaded_in_16_bits = resolved.job.precision in ("bf16", "fp16")
            return one_rank.gives("host_once" if one_rank.value and is_loaded_in_16_bits else "host_each_rank")
        if sharding == "zero3":
            # Inside zero.Init, the first rank reads the whole checkpoint. Outside it, DeepSpeed moves the model whole.
            zero_init = options.shards_while_loading
            return zero_init.gives("host_once" if zero_init.value else "host_then_gpu")
        return usual("host_each_rank")

    def saving(self, resolved: Resolved) -> Setting | None:
        """See `save_model` and `_save_optimizer_and_scheduler` in transformers' trainer.py."""
        sharding, options = resolved.layout.sharding, resolved.options
        if sharding in FSDP:
            if not options.saves_full_state_dict.value:
                return options.saves_full_state_dict.gives("sharded")
            if not options.saves_optimizer.value:
                return options.saves_optimizer.gives("weights_on_host")
            return options.saves_full_state_dict.gives("all_on_host")
        if resolved.job.method != "full":  # Only the adapters are saved.
            return usual("sharded")
        if sharding == "zero3":
            gathers = options.gathers_weights_to_save
            return gathers.gives("weights_on_host" if gathers.value else "sharded")
        return usual("weights_on_host")

    def keep_whole_gradients(self, resolved: Resolved) -> Setting | None:
        """Accelerate's `no_sync` wraps every micro batch of a step but the last."""
        syncs = resolved.options.syncs_each_batch
        return syncs.gives(not syncs.value) if resolved.layout.sharding in FSDP else None

    def review(self, resolved: Resolved) -> None:
        layout = resolved.layout
        keeps = layout.sharding in FSDP and layout.engine and layout.engine.keep_whole_gradients
        if keeps and layout.gradient_accumulation_steps > 1 and layout.gpu_count > 1:
            key = resolved.options.syncs_each_batch.key
            message = (
                f"While it accumulates, each GPU holds whole gradients, which are counted. To spare them, set {key}."
            )
            resolved.reading.warn("fsdp_keeps_whole_gradients", message)
