"""What the tests and benchmarks on a GPU share: a model that needs no download.

With LMFE_HEAL_REHEARSE_GPU=1 they run on the CPU instead, where the ExLlamas get their stand-ins.
"""

import json
import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer

IS_REHEARSAL = os.environ.get("LMFE_HEAL_REHEARSE_GPU") == "1"
DEVICE = "cpu" if IS_REHEARSAL else "cuda"
CACHE_TOKENS = 8192
needs_gpu = pytest.mark.skipif(not (IS_REHEARSAL or torch.cuda.is_available()), reason="needs a GPU")

_WIDTH, _INNER, _LAYERS, _TOKENS = 256, 512, 2, 4096


def write_model(folder):
    """A Llama with random weights, and a byte-level tokenizer trained on our own source."""
    tokenizer = ByteLevelBPETokenizer()
    files = sorted(map(str, Path(__file__).parents[1].glob("lmfe_heal/**/*.py")))
    tokenizer.train(files, _TOKENS, special_tokens=["<pad>", "<s>", "</s>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    roles = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    settings = roles | {"tokenizer_class": "PreTrainedTokenizerFast", "padding_side": "left"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = {
        **{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float16"},
        **{"hidden_size": _WIDTH, "intermediate_size": _INNER, "num_hidden_layers": _LAYERS},
        **{"num_attention_heads": 2, "num_key_value_heads": 2, "hidden_act": "silu", "rms_norm_eps": 1e-5},
        **{"vocab_size": _TOKENS, "max_position_embeddings": CACHE_TOKENS, "rope_theta": 10000.0},
        **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": False},
    }
    (folder / "config.json").write_text(json.dumps(config))
    generator = torch.Generator().manual_seed(0)
    weights = {
        f"{name}.weight": torch.ones(shape)
        if len(shape) == 1
        else torch.randn(shape, generator=generator) / 16
        for name, shape in _shapes().items()
    }
    save_file({name: each.half() for name, each in weights.items()}, folder / "model.safetensors")
    return str(folder)


def _shapes():
    layer = {f"self_attn.{name}_proj": (_WIDTH, _WIDTH) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (_INNER, _WIDTH), "mlp.up_proj": (_INNER, _WIDTH)}
    layer |= {"mlp.down_proj": (_WIDTH, _INNER)}
    layer |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (_WIDTH,))
    shapes = {f"model.layers.{number}.{name}": layer[name] for number in range(_LAYERS) for name in layer}
    return (
        shapes
        | dict.fromkeys(["model.embed_tokens", "lm_head"], (_TOKENS, _WIDTH))
        | {"model.norm": (_WIDTH,)}
    )
