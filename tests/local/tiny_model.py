"""Writes a tiny Llama model with random weights, and with SmolLM2's real tokenizer and chat template.

What it says is nonsense. The server's counting, template and cache are what it is there to exercise.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

TOKENIZER_OF = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH, HEADS = 32, 2
# A random model would write bytes that are not text, so only these tokens get a score. "Ġ" stands for a space.
WORDS = [f"Ġ{word}" for word in "one two three four five six seven eight nine ten red green blue up down".split()]  # noqa: SIM905


def write_tiny_model(path):
    tokenizer, settings = _downloaded("tokenizer.json"), _downloaded("tokenizer_config.json")
    vocabulary = tokenizer["model"]["vocab"]
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer)
    _add_tokenizer(writer, tokenizer, settings)
    for name, weights in _random_weights(vocabulary).items():
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _downloaded(name):
    return json.loads(Path(hf_hub_download(TOKENIZER_OF, name)).read_text(encoding="utf-8"))


def _add_shape(writer):
    writer.add_context_length(65_536)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)


def _add_tokenizer(writer, tokenizer, settings):
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(vocabulary[settings["bos_token"]])
    writer.add_eos_token_id(vocabulary[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _random_weights(vocabulary):
    random = np.random.default_rng(0)
    output = np.zeros((len(vocabulary), WIDTH))
    output[[vocabulary[word] for word in WORDS]] = random.normal(scale=10, size=(len(WORDS), WIDTH))
    square = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    return {
        "token_embd": random.normal(size=output.shape),
        "output": output,
        **{name: np.ones(WIDTH) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")},
        **{f"blk.0.{name}": random.normal(scale=0.02, size=(WIDTH, WIDTH)) for name in square},
    }
