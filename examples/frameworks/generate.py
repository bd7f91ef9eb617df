"""Generates text with a six-layer GPT-2, whose kernels take less time than their launches.

With a static cache the shapes stay the same from token to token, and `generate` then compiles the
model with mode="reduce-overhead", which launches it as one CUDA graph.
"""

import torch
from timing import FIXED, measure_torch
from transformers import GPT2Config, GPT2LMHeadModel, StaticCache

REQUESTS = 4
BATCH = 4
PROMPT_TOKENS = 16
NEW_TOKENS = 64

torch.manual_seed(0)
config = GPT2Config(n_layer=6)
with torch.device("cuda"):
    # In half precision, compiling would change the rounding enough to choose other tokens.
    model = GPT2LMHeadModel(config).eval()
    prompts = torch.randint(config.eos_token_id, (REQUESTS, BATCH, PROMPT_TOKENS))
    mask = torch.ones_like(prompts[0])
# One cache for all requests, since a CUDA graph holds its addresses.
cache = StaticCache(config, max_cache_len=PROMPT_TOKENS + NEW_TOKENS) if FIXED else None
options = {"max_new_tokens": NEW_TOKENS, "pad_token_id": config.eos_token_id}


def answer(requests: int) -> float:
    total = 0
    for prompt in prompts[:requests]:
        inputs = {"input_ids": prompt, "attention_mask": mask, "past_key_values": cache}
        tokens = model.generate(**inputs, **options)  # CULPRIT generate
        total += tokens[:, PROMPT_TOKENS:].sum().item()
        if FIXED:
            cache.reset()
    return total


measure_torch(answer, REQUESTS)
