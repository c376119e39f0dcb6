"""Usage: make_gguf.py FOLDER. Downloads SmolLM2-135M-Instruct, and converts it for llama.cpp."""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

folder = Path(sys.argv[1])
patterns = ["*config.json", "tokenizer.json", "model.safetensors"]
source = folder / "download"
snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns, local_dir=source)
config, tokenizer, chat = (
    json.loads((source / f"{name}.json").read_text())
    for name in ("config", "tokenizer", "tokenizer_config")
)

writer = gguf.GGUFWriter(folder / "draft.gguf", "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in tokens])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, stored in safetensors.deserialize((source / "model.safetensors").read_bytes()):
    # A bfloat16 is the upper half of a float32.
    halves = numpy.frombuffer(stored["data"], numpy.uint16).astype(numpy.uint32)
    tensor = (halves << 16).view(numpy.float32).reshape(stored["shape"])
    if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotated dimensions otherwise.
        tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
(folder / "draft.gguf").rename(folder / "model.gguf")
