"""Writes SmolLM2 as GGUF, once, and prints its path: python -m integrations.llamacpp.models"""

import json
from pathlib import Path

import gguf
import numpy as np
import platformdirs
import safetensors
from filelock import FileLock
from huggingface_hub import snapshot_download

from tests.support.sources import SMOLLM2
from tests.vocabulary.samples import write_gguf

LAYOUT = 1
"""Raise this when the file that is written changes."""


def smollm2():
    folder = _model_folder()
    path = platformdirs.user_cache_path("lmfe-heal-tests", ensure_exists=True)
    path /= f"smollm2-{folder.name}-{LAYOUT}.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            config = json.loads((folder / "config.json").read_bytes())
            unfinished = path.with_suffix(".part")
            _write(unfinished, config, _weights(folder, config))
            unfinished.replace(path)
    return path


def tiny(path, *, architecture="llama", added=None):
    """SmolLM2's tokenizer on a small network with random weights: a transformer, or a recurrent "mamba".

    `added` gives the type of each further token, by name.
    """
    width, vocabulary_size = 32, 49152 + len(added or {})
    shapes = {"token_embd.weight": (vocabulary_size, width), "output_norm.weight": (width,)}
    shapes |= {f"blk.0.{name}": shape for name, shape in _TINY_BLOCKS[architecture].items()}
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    config = {
        "max_position_embeddings": 1024,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
    }
    if architecture == "mamba":
        weights["blk.0.ssm_a"] = -np.abs(weights["blk.0.ssm_a"]) / 50
    _write(path, config, weights.items(), architecture, added)
    return path


def sentencepiece(path):
    """Only a vocabulary, laid out as Llama 2's: three special tokens, the bytes, then the pieces."""
    pieces = ["▁t", "he", "▁the", "at", "▁c", "▁cat", *"▁theca"]
    return write_gguf(
        path,
        model="llama",
        tokens=["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces],
        token_type=[2, 3, 3] + [6] * 256 + [1] * len(pieces),
        scores=[0.0] * 259 + [-float(rank) for rank in range(len(pieces))],
    )


_SQUARE = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
_TINY_BLOCKS = {
    "llama": {"attn_norm.weight": (32,), "ffn_norm.weight": (32,)}
    | {f"{name}.weight": (32, 32) for name in _SQUARE},
    "mamba": {
        "attn_norm.weight": (32,),
        "ssm_in.weight": (128, 32),
        "ssm_conv1d.weight": (64, 4),
        "ssm_conv1d.bias": (64,),
        "ssm_x.weight": (34, 64),
        "ssm_dt.weight": (64, 2),
        "ssm_dt.bias": (64,),
        "ssm_a": (64, 16),
        "ssm_d": (64,),
        "ssm_out.weight": (32, 64),
    },
}


def _model_folder():
    patterns = ["*.json", "model.safetensors"]
    return Path(snapshot_download(SMOLLM2, allow_patterns=patterns))


def _write(path, config, weights, architecture="llama", added=None):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(64)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(2)
    _add_tokenizer(writer, _model_folder(), added or {})
    for name, tensor in weights:
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder, added):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([*sorted(ids, key=ids.get), *added])
    kinds = ["CONTROL" if token in special else "NORMAL" for token in range(len(ids))]
    writer.add_token_types([gguf.TokenType[kind] for kind in (*kinds, *added.values())])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _weights(folder, config):
    """In float32: half precision is several times slower in builds for any CPU."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        # NumPy has no bfloat16, which is the upper half of a float32.
        halves = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        tensor = (halves.astype(np.uint32) << 16).view(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring dimensions, where transformers pairs the two halves of a head.
            tensor = (
                tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        yield names.get_name(name, try_suffixes=[".weight"]), tensor


if __name__ == "__main__":
    print(smollm2())
