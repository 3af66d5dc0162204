"""Loads a model on the chosen engine."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import Enum
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper, engine_of

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGEST_CACHE = 32_768
"""In tokens. A model's whole context may not fit the GPU."""
_PAGE = 256
"""In tokens. ExLlama's caches have whole pages."""
_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")


class EngineName(str, Enum):
    transformers = "transformers"
    exllamav2 = "exllamav2"
    exllamav3 = "exllamav3"
    llamacpp = "llamacpp"
    vllm = "vllm"


SAMPLER_NAMES = {
    EngineName.exllamav2: {name: f"token_{name}" for name in _PENALTIES},
    EngineName.exllamav3: dict(zip(_PENALTIES, ("rep_p", "pres_p", "freq_p"), strict=True)),
    EngineName.llamacpp: {"repetition_penalty": "repeat_penalty"},
}
"""Where an engine's are not those of OpenAI's protocol."""

ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="ID|PATH", help=f"A hub id, a folder or a GGUF file. By default {DEFAULT_MODEL}, on the CPU."
    ),
]
EngineOption = Annotated[EngineName, typer.Option(help="What runs the model. A GGUF file runs on llamacpp.")]


def engine_for(model: str | None, engine: EngineName) -> EngineName:
    is_gguf = model is not None and model.lower().endswith(".gguf") and not os.path.isdir(model)
    return EngineName.llamacpp if is_gguf and engine is EngineName.transformers else engine


def load(model: str | None, engine: EngineName, batch_size: int = 1) -> Wrapper:
    engine = engine_for(model, engine)
    wrapper: Wrapper
    with _loading(model, engine):
        if engine is EngineName.vllm:
            wrapper = _load_vllm(model)
        elif engine is EngineName.transformers:
            wrapper = _load_transformers(model, batch_size, asynchronous=False)
        elif engine is EngineName.llamacpp:
            wrapper = _load_llamacpp(model, LARGEST_CACHE, asynchronous=False)
        else:
            wrapper = _EXLLAMAS[engine](model, batch_size, LARGEST_CACHE)
    return wrapper


def load_async(
    model: str | None, engine: EngineName, batch_size: int, cache_tokens: int, images: bool = False
) -> AsyncWrapper:
    if engine is EngineName.vllm:
        raise UsageError("vLLM has a server of its own, which takes our masks: see docs/servers.md")
    if images and engine is not EngineName.transformers:
        raise UsageError("only transformers takes images")
    wrapper: AsyncWrapper
    with _loading(model, engine):
        if engine is EngineName.transformers:
            wrapper = _load_transformers(model, batch_size, asynchronous=True, images=images)
        elif engine is EngineName.llamacpp:
            wrapper = _load_llamacpp(model, cache_tokens, asynchronous=True)
        else:
            from lmfe_heal.generation.threaded import threaded
            from lmfe_heal.integrations.exllama import JobBatch, JobEngine

            # Not its async generator, which would hold up the event loop for each step.
            blocking = engine_of(_EXLLAMAS[engine](model, batch_size, cache_tokens))
            wrapper = threaded(blocking, JobBatch(blocking) if isinstance(blocking, JobEngine) else None)
    return wrapper


@contextmanager
def _loading(model: str | None, engine: EngineName) -> Iterator[None]:
    is_llamacpp = engine is EngineName.llamacpp
    packages = ["llama_cpp"] if is_llamacpp else [engine.value, "torch"]
    if not all(map(find_spec, packages)):
        raise UsageError(f"this needs {' and '.join(packages)}: in a clone, run scripts/setup {engine.value}")
    if is_llamacpp:
        if model is None or not os.path.isfile(model):
            raise UsageError("llamacpp needs a GGUF file as --model" + (f", not {model!r}" if model else ""))
    elif model is not None and model.startswith((".", "/", "~")) and not os.path.isdir(model):
        raise UsageError(f"there is no model folder {model!r}")
    try:
        with redirect_stdout(sys.stderr):  # Engines print notices as they start.
            yield
    except Error:
        raise
    except Exception as error:  # Engines have no common error for a model that they can't load.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"can't load the model {model or DEFAULT_MODEL!r}: {reason}") from error


def _load_vllm(name: str | None) -> Wrapper:
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")  # Its processes log to stdout.
    from vllm import LLM

    from lmfe_heal.integrations.vllm import wrap

    return wrap(LLM(name or DEFAULT_MODEL, max_model_len=-1, max_logprobs=-1, trust_remote_code=False))


def _load_transformers(name: str | None, batch_size: int, *, asynchronous: bool, images: bool = False) -> Any:
    import torch
    import transformers
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
    from transformers.utils import logging

    from lmfe_heal.integrations.transformers import wrap

    if not are_progress_bars_disabled():
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        enable_progress_bars()  # Only a download is worth one.
    on_gpu = name is not None and torch.cuda.is_available()
    name = name or DEFAULT_MODEL
    dtype = "auto" if on_gpu else torch.float32
    model_type: Any = (
        transformers.AutoModelForImageTextToText if images else transformers.AutoModelForCausalLM
    )
    tokenizer_type: Any = transformers.AutoProcessor if images else transformers.AutoTokenizer
    model = model_type.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    tokenizer = tokenizer_type.from_pretrained(name, trust_remote_code=False)
    return wrap(
        model.cuda() if on_gpu else model, tokenizer, batch_size=batch_size, asynchronous=asynchronous
    )


def _load_llamacpp(path: str | None, cache_tokens: int, *, asynchronous: bool) -> Any:
    from llama_cpp import Llama

    from lmfe_heal.integrations.llamacpp import wrap

    metadata = Llama(path, vocab_only=True, verbose=False).metadata
    trained_for = int(metadata.get(f"{metadata['general.architecture']}.context_length", cache_tokens))
    llm = Llama(path, n_ctx=min(trained_for, cache_tokens), n_gpu_layers=-1, verbose=False)
    return wrap(llm, asynchronous=asynchronous)


def _load_exllamav2(name: str | None, batch_size: int, cache_tokens: int) -> Wrapper:
    folder = _exllama_folder(name, "ExLlamaV2")

    import exllamav2
    from exllamav2 import generator as generators

    from lmfe_heal.integrations.exllamav2 import wrap

    config = exllamav2.ExLlamaV2Config(folder)
    model = exllamav2.ExLlamaV2(config)
    cache = exllamav2.ExLlamaV2Cache(model, max_seq_len=min(config.max_seq_len, cache_tokens), lazy=True)
    model.load_autosplit(cache)
    parts = model, cache, exllamav2.ExLlamaV2Tokenizer(config)
    # Only the dynamic generator batches, and for that it needs flash-attn and whole pages.
    if batch_size > 1 and exllamav2.attn.has_flash_attn_with_paged and cache.max_seq_len % _PAGE == 0:
        generator = generators.ExLlamaV2DynamicGenerator(*parts, max_batch_size=batch_size)
    else:
        generator = generators.ExLlamaV2StreamingGenerator(*parts)
    wrapper: Wrapper = wrap(generator)
    return wrapper


def _load_exllamav3(name: str | None, batch_size: int, cache_tokens: int) -> Wrapper:
    folder = _exllama_folder(name, "ExLlamaV3")

    import exllamav3

    from lmfe_heal.integrations.exllamav3 import wrap

    config = exllamav3.Config.from_directory(folder)
    model = exllamav3.Model.from_config(config)
    pages = -(-min(config.max_position_embeddings, cache_tokens) // _PAGE)
    cache = exllamav3.Cache(model, max_num_tokens=pages * _PAGE)
    model.load()
    tokenizer = exllamav3.Tokenizer.from_config(config)
    wrapper: Wrapper = wrap(exllamav3.Generator(model, cache, tokenizer, max_batch_size=batch_size))
    return wrapper


_EXLLAMAS = {EngineName.exllamav2: _load_exllamav2, EngineName.exllamav3: _load_exllamav3}


def _exllama_folder(name: str | None, engine: str) -> str:
    import torch
    from huggingface_hub import snapshot_download

    if not torch.cuda.is_available() and find_spec(f"{engine.lower()}_ext") is None:
        raise UsageError(
            f"{engine} needs a CUDA or ROCm GPU, and torch finds none; use --engine transformers"
        )
    name = name or DEFAULT_MODEL
    if os.path.isdir(name):
        return name
    return str(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.safetensors"]))
