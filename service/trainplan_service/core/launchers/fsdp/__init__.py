"""FSDP's settings, as transformers, accelerate and Axolotl spell them. FSDP has no file of its own."""

SYNC_KEY = "accelerator_config.gradient_accumulation_kwargs.sync_each_batch"
