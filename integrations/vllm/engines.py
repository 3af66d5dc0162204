"""Real engines for tests and measurements. Import this before vLLM."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

# Nothing leaves this machine, and nothing listens beyond loopback.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", no_proxy="127.0.0.1")
os.environ.update(VLLM_HOST_IP="127.0.0.1", VLLM_LOOPBACK_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")

CONTEXT = 1024
WIDTH = 49152 + 128
"""The tiny model's logits are wider than its tokenizer, as many real models' are."""

_started = []
"""Engines in one process share its distributed state, which the first to be collected would take down."""


def write_tiny_model(folder, tokenizer_folder):
    """A Llama with random weights and a real tokenizer."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(
        **sizes, head_dim=32, vocab_size=WIDTH, max_position_embeddings=CONTEXT, initializer_range=1.0
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(Path(tokenizer_folder, name), Path(folder, name))
    return str(folder)


def start(folder, **options):
    from vllm import LLM

    defaults = {
        **{"dtype": "float32", "enforce_eager": True, "max_model_len": CONTEXT, "max_logprobs": -1},
        **{"kv_cache_memory_bytes": 1 << 27, "gpu_memory_utilization": 0.1},
        **{"max_num_seqs": 8, "max_num_batched_tokens": CONTEXT},
    }
    with patch.dict(os.environ, VLLM_ENABLE_V1_MULTIPROCESSING="0"):
        _started.append(LLM(folder, **defaults | options))
    return _started[-1]


def core_of(llm):
    return llm.llm_engine.engine_core.engine_core


def runner_of(llm):
    return core_of(llm).model_executor.driver_worker.worker.model_runner


@contextmanager
def predicting(llm, predict):
    """Puts a predictor's logits in place of the model's."""
    import torch

    runner = runner_of(llm)
    sample, end_id = runner.sample, llm.get_tokenizer().eos_token_id

    def sample_predicted(hidden_states, batch, grammar):
        logits, states = torch.zeros(batch.num_reqs, WIDTH), runner.req_states
        lengths = (batch.positions[batch.logits_indices] + 1).tolist()
        for row, slot, length in zip(logits, batch.idx_mapping_np, lengths, strict=True):
            context = tuple(states.all_token_ids.gpu[slot, :length].tolist())
            # Async scheduling runs a step past the end token, and throws it away.
            if length == states.prompt_len.np[slot] or context[-1] != end_id:
                predicted = predict(context)
                row[: len(predicted)], row[len(predicted) :] = torch.from_numpy(predicted), -torch.inf
        with patch.object(runner.model_state, "compute_sample_logits", lambda _: logits.to(runner.device)):
            return sample(hidden_states, batch, grammar)

    with patch.object(runner, "sample", sample_predicted):
        yield
