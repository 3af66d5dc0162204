"""What vLLM's hooks lack, added around a few methods of its front end.

A logits processor's admission is shown no vocabulary, and it can't fail one request. Only vLLM's own backends
are asked about a standard request. Requests that are not for us pass straight through.
"""

import argparse
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import fields
from functools import partial
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.platforms import current_platform
from vllm.v1.engine import FinishReason
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar

from lmfe_heal.errors import Error, UsageError, VocabularyError
from lmfe_heal.generation.engine import as_list
from lmfe_heal.healing import seam_of
from lmfe_heal.integrations.vllm.patching import follow
from lmfe_heal.integrations.vllm.registration import names_our_scheduler
from lmfe_heal.serving.arguments import FAULT, PREFIX, Arguments, ours
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.grammar import Grammar
from lmfe_heal.serving.structural_tags import UnsupportedTagError
from lmfe_heal.serving.structured import structured_parser
from lmfe_heal.vocabulary import Vocabulary, table_of

BACKEND, COMPACT_BACKEND = "lmfe-heal", "lmfe-heal-compact"
"""A backend is not shown the request's options, so `disable_any_whitespace` has one of its own."""

_OVERRIDING = ("thinking_token_budget", "trace_decode_token_ids")
"""Settings with which vLLM writes tokens over the mask."""
_MOST_STOP_TOKENS = 128
"""With more, vLLM's worker may raise. One is the fault token."""
_EXACT_REJECTION = ("standard", "block")
_HTTP_REQUESTS = {"completion": "CompletionRequest", "chat_completion": "ChatCompletionRequest"}

_constraints: weakref.WeakKeyDictionary[Any, Constraints] = weakref.WeakKeyDictionary()


def install() -> None:
    InputProcessor._validate_params = _without_other_backends(InputProcessor._validate_params)
    follow(InputProcessor, "process_inputs", _admit_standard)
    follow(InputProcessor, "process_inputs", _admit)
    follow(OutputProcessor, "add_request", _watch)
    _follow_beam_search(_refuse_beams)


def serve_standard_requests(args: argparse.Namespace) -> None:
    """For a server whose flags name our scheduler."""
    # Left to itself, vLLM holds a tool's arguments to their schema only if the client says `strict`.
    if getattr(args, "tool_strict_level", "") is None:
        args.tool_strict_level = "parameter"
    _follow_beam_search(_refuse_standard_beams)


@contextmanager
def as_refusal() -> Iterator[None]:
    """Makes our errors an HTTP 400."""
    try:
        yield
    except Error as error:
        raise VLLMValidationError(f"lmfe-heal: {error}") from error


def constraints_of(input_processor: Any) -> Constraints:
    if input_processor not in _constraints:
        _constraints[input_processor] = read_constraints(input_processor.model_config)
    return _constraints[input_processor]


def read_constraints(model_config: Any) -> Constraints:
    from vllm.tokenizers import cached_tokenizer_from_config

    tokenizer = cached_tokenizer_from_config(model_config)
    if tokenizer is None:
        raise VocabularyError("vLLM has no tokenizer, as skip_tokenizer_init is on")
    # Exactly those on which vLLM stops.
    end_ids = {*as_list(tokenizer.eos_token_id)}
    end_ids.update(as_list(model_config.try_get_generation_config().get("eos_token_id")))
    vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=sorted(end_ids) or None)
    return Constraints(vocabulary, model_config.get_vocab_size())


def _uses_backend(input_processor: Any) -> bool:
    return names_our_scheduler(input_processor.scheduler_config.scheduler_cls)


def _without_other_backends(validate: Callable[..., Any]) -> Callable[..., Any]:
    """They would refuse a schema that we can enforce. Given no config, vLLM does not ask them."""

    def validated(input_processor: Any, *args: Any, **keywords: Any) -> Any:
        if _uses_backend(input_processor):
            input_processor.structured_outputs_config = None
        return validate(input_processor, *args, **keywords)

    return validated


def _admit_standard(request: Any, input_processor: Any, *_: Any, **__: Any) -> None:
    params = request.sampling_params
    if params is None or params.structured_outputs is None or not _uses_backend(input_processor):
        return
    outputs = params.structured_outputs = copy(params.structured_outputs)
    given = {field.name: getattr(outputs, field.name) for field in fields(outputs) if field.init}
    with as_refusal():
        if input_processor.model_config.is_diffusion:
            raise UsageError("a diffusion model can't be constrained")
        constraints = constraints_of(input_processor)
        try:
            Grammar(structured_parser(given, constraints.vocabulary), constraints)
        except UnsupportedTagError:
            validate_xgrammar_grammar(params)
    outputs._backend = COMPACT_BACKEND if outputs.disable_any_whitespace else BACKEND


def _admit(request: Any, input_processor: Any, *_: Any, **__: Any) -> None:
    """Tries the first mask, and makes the fault token a stop token. The parameters are the request's copy."""
    params = request.sampling_params
    if params is None or not ours(params.extra_args):
        return
    with as_refusal():
        _check_engine(input_processor.vllm_config)
        constraints, arguments = constraints_of(input_processor), Arguments.read(params.extra_args)
        _check_settings(params, constraints, arguments)
        prompt, written = request.prompt_token_ids or request.prompt_embeds, arguments.written
        if written and (request.prompt_token_ids or [])[-len(written) :] != written:
            raise UsageError(f"{PREFIX}written must be the end of the prompt")
        if arguments.budget is not None:
            steps = min(params.max_tokens, input_processor.model_config.max_model_len - len(prompt))
            # vLLM counts the end token, and a budget does not.
            budget = min(arguments.budget, len(written) + steps - 1)
            arguments = arguments.model_copy(update={"budget": budget})
        constraints.matcher(arguments).allowed_tokens()
    others = {name: value for name, value in params.extra_args.items() if not str(name).startswith(PREFIX)}
    params.extra_args = others | arguments.written_out()
    params.stop_token_ids = [*params.stop_token_ids, constraints.fault_token]
    params._stop_token_ids_set = frozenset(params.stop_token_ids)


def _check_engine(config: Any) -> None:
    if config.model_config.is_diffusion or current_platform.uses_standalone_cpu_model_runner():
        raise UsageError("this model or platform samples without logits processors")
    speculation = config.speculative_config
    if speculation is not None and speculation.rejection_sample_method not in _EXACT_REJECTION:
        raise UsageError(
            f"{speculation.rejection_sample_method} rejection may accept a forbidden draft token"
        )


def _check_settings(params: Any, constraints: Constraints, arguments: Arguments) -> None:
    for name in _OVERRIDING:
        if getattr(params, name) is not None:
            raise UsageError(f"{name} can't be used with a constraint: it writes tokens over the mask")
    if len(params.all_stop_token_ids) >= _MOST_STOP_TOKENS:
        raise UsageError(f"a constraint leaves room for {_MOST_STOP_TOKENS - 1} stop tokens")
    vocabulary, parser = constraints.vocabulary, seam_of(constraints.healed(arguments)).parser
    markers = parser.markers.values() if parser else ()
    table = table_of(vocabulary)
    stops = [token for token in params.stop_token_ids if table.piece(token) or token in markers]
    stops += [
        text for text in params.stop if vocabulary.special_tokens.get(text) not in vocabulary.eos_token_ids
    ]
    if stops:
        raise UsageError(f"stopping at {stops[0]!r:.80} could pass off half an output as whole; leave it out")
    params.stop = []  # These name end tokens, which stop it anyway. As text they may be part of the output.


def _follow_beam_search(then: Callable[..., None]) -> None:
    for package, name in _HTTP_REQUESTS.items():
        if module := sys.modules.get(f"vllm.entrypoints.openai.{package}.protocol"):
            follow(getattr(module, name), "to_beam_search_params", then)


def _refuse_standard_beams(_: Any, http_request: Any, *__: Any, **___: Any) -> None:
    if http_request.structured_outputs or getattr(http_request.response_format, "type", "text") != "text":
        raise VLLMValidationError("lmfe-heal: beam search can't keep a constraint")


def _refuse_beams(_: Any, http_request: Any, *__: Any, **___: Any) -> None:
    if ours(http_request.vllm_xargs):
        raise VLLMValidationError("lmfe-heal: beam search drops vllm_xargs, so it can't keep a constraint")


def _watch(_: None, output_processor: Any, request: Any, *__: Any, **___: Any) -> None:
    params = request.sampling_params
    if params is not None and (arguments := ours(params.extra_args)):
        state = output_processor.request_states[request.request_id]
        # A server drops the last tokens of a reply that fails, and `wrap` wants them.
        reason = FinishReason.STOP if f"{PREFIX}vocabulary" in arguments else FinishReason.ERROR
        make_output = partial(type(state).make_request_output, weakref.proxy(state))
        state.make_request_output = partial(_show_fault, make_output, params.stop_token_ids[-1], reason)


def _show_fault(
    make_output: Callable[..., Any],
    fault_token: int,
    fault_reason: Any,
    token_ids: list[int],
    pooled: Any,
    finish_reason: Any,
    stop_reason: Any,
    *args: Any,
    **keywords: Any,
) -> Any:
    if stop_reason == fault_token:
        finish_reason, stop_reason = fault_reason, FAULT
    return make_output(token_ids, pooled, finish_reason, stop_reason, *args, **keywords)
