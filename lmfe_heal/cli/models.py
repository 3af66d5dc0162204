"""Loads a model on the chosen engine."""

import os
import sys
from contextlib import redirect_stdout
from enum import Enum
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.wrapper import Wrapper, engine_of

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LARGEST_CACHE = 32_768
"""In tokens. A model's whole context may not fit the GPU."""


class EngineName(str, Enum):
    transformers = "transformers"
    exllamav2 = "exllamav2"
    vllm = "vllm"


ModelOption = Annotated[
    str | None,
    typer.Option(metavar="ID|FOLDER", help=f"A hub id or a folder. By default {DEFAULT_MODEL}, on the CPU."),
]
EngineOption = Annotated[EngineName, typer.Option(help="What runs the model.")]


def load(model: str | None, engine: EngineName, batch_size: int = 1) -> Wrapper:
    if find_spec(engine.value) is None or find_spec("torch") is None:
        raise UsageError(f"this needs {engine.value} and torch: in a clone, run scripts/setup {engine.value}")
    if model is not None and model.startswith((".", "/", "~")) and not os.path.isdir(model):
        raise UsageError(f"there is no model folder {model!r}")
    try:
        with redirect_stdout(sys.stderr):  # Engines print notices as they start.
            if engine is EngineName.exllamav2:
                return _load_exllamav2(model, is_batched=batch_size > 1)
            if engine is EngineName.vllm:
                return _load_vllm(model)
            return _load_transformers(model, batch_size)
    except Error:
        raise
    except Exception as error:  # Engines have no common error for a model that they can't load.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"can't load the model {model or DEFAULT_MODEL!r}: {reason}") from error


def connect(
    url: str | None, model: str | None, engine: EngineName, **options: Any
) -> tuple[Wrapper | None, str | None]:
    """The server, if one is named, and the name of the model. An option of None is left unset."""
    given = {name: value for name, value in options.items() if value is not None}
    if url is None:
        if given:
            raise UsageError(f"--{next(iter(given)).replace('_', '-')} goes with --server")
        return None, model
    if engine not in (EngineName.transformers, EngineName.vllm):  # The first is the default.
        raise UsageError(f"--server names a vLLM server, so it can't go with --engine {engine.value}")

    from lmfe_heal.integrations.vllm import wrap

    wrapper = wrap(url, model=model, **{"api_key": os.environ.get("VLLM_API_KEY")} | given)
    server: Any = engine_of(wrapper)
    return wrapper, server.model


def _load_vllm(name: str | None) -> Wrapper:
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")  # Its processes log to stdout.
    from vllm import LLM

    from lmfe_heal.integrations.vllm import wrap

    return wrap(LLM(name or DEFAULT_MODEL, max_model_len=-1, max_logprobs=-1, trust_remote_code=False))


def _load_transformers(name: str | None, batch_size: int) -> Wrapper:
    import torch
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    from lmfe_heal.integrations.transformers import wrap

    if not are_progress_bars_disabled():
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        enable_progress_bars()  # Only a download is worth one.
    on_gpu = name is not None and torch.cuda.is_available()
    name = name or DEFAULT_MODEL
    dtype = "auto" if on_gpu else torch.float32
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return wrap(model.cuda() if on_gpu else model, tokenizer, batch_size=batch_size)


def _load_exllamav2(name: str | None, *, is_batched: bool) -> Wrapper:
    import torch
    from huggingface_hub import snapshot_download

    if not torch.cuda.is_available() and find_spec("exllamav2_ext") is None:
        raise UsageError(
            "ExLlamaV2 needs a CUDA or ROCm GPU, and torch finds none; use --engine transformers"
        )

    import exllamav2
    from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2StreamingGenerator

    from lmfe_heal.integrations.exllamav2 import wrap

    folder = name or DEFAULT_MODEL
    if not os.path.isdir(folder):
        folder = snapshot_download(folder, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
    config = exllamav2.ExLlamaV2Config(folder)
    model = exllamav2.ExLlamaV2(config)
    cache = exllamav2.ExLlamaV2Cache(model, max_seq_len=min(config.max_seq_len, _LARGEST_CACHE), lazy=True)
    model.load_autosplit(cache)
    # Only the dynamic generator batches, and for that it needs flash-attn and whole pages.
    can_batch = is_batched and exllamav2.attn.has_flash_attn_with_paged and cache.max_seq_len % 256 == 0
    generator_type = ExLlamaV2DynamicGenerator if can_batch else ExLlamaV2StreamingGenerator
    wrapper: Wrapper = wrap(generator_type(model, cache, exllamav2.ExLlamaV2Tokenizer(config)))
    return wrapper
