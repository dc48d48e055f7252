"""Load each file's model as Axolotl does, and print the kinds of weight left in fp32. Run it with its Python."""

import json
import sys

import torch
from axolotl.cli.config import load_cfg
from axolotl.loaders import ModelLoader, load_tokenizer


def kind(name):
    if "embed_tokens" in name or "lm_head" in name:
        return "embeddings"
    return "norms" if "norm" in name else "others"


found = {}
for path in sys.argv[1:]:
    config = load_cfg(path)
    model, _ = ModelLoader(config, load_tokenizer(config)).load()
    weights = {name: weight for name, weight in model.named_parameters() if "lora_" not in name}
    found[path] = {
        "quantized": any(type(weight).__name__ == "Params4bit" for weight in weights.values()),
        "fp32_weights": sorted({kind(name) for name, weight in weights.items() if weight.dtype == torch.float32}),
    }
print("\n" + json.dumps(found))
