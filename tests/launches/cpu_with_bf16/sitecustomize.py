"""Trainer refuses bf16 without a GPU, though the CPU can compute in it. This lifts that one check, in each rank."""

import sys

if sys.orig_argv[1:3] == ["-u", "-m"]:  # as torchrun starts a rank
    import transformers.training_args

    transformers.training_args.is_torch_bf16_gpu_available = lambda: True
