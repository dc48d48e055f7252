"""Save a Llama of two layers, with random weights, in a folder. Run it with a trainer's Python.

As with a base model, its tokenizer has no chat template and no padding token.
"""

import sys

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

folder = sys.argv[1]
symbols = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
by_byte = Tokenizer(models.BPE(vocab={symbol: index for index, symbol in enumerate(symbols)}, merges=[]))
by_byte.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
by_byte.decoder = decoders.ByteLevel()
PreTrainedTokenizerFast(tokenizer_object=by_byte, bos_token="<s>", eos_token="</s>").save_pretrained(folder)
torch.manual_seed(0)
LlamaForCausalLM(LlamaConfig.from_pretrained(folder)).to(torch.bfloat16).save_pretrained(folder)
