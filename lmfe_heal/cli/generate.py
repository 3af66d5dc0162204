"""`lmfe-heal generate`."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lmfe_heal.cli import inputs, models
from lmfe_heal.errors import UsageError
from lmfe_heal.healing.modes import parse_mode

if TYPE_CHECKING:
    from lmfe_heal.generation import Result

_PREFILL_HELP = (
    "The start of the output, which PROMPT ends with; '' for none. With --chat, the start of the "
    "assistant's answer. By default an unfinished JSON object or array is found."
)


def generate(
    prompt: inputs.PromptArgument,
    schema: inputs.SchemaOption = None,
    regex: inputs.RegexOption = None,
    prefill: Annotated[str | None, typer.Option(metavar="TEXT", help=_PREFILL_HELP)] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Send PROMPT as a user's message.")] = False,
    special_tokens: inputs.SpecialTokensOption = False,
    model: models.ModelOption = None,
    engine: models.EngineOption = models.EngineName.transformers,
    heal: Annotated[str, typer.Option(metavar="MODE", help=inputs.MODE_HELP)] = "auto",
    max_tokens: Annotated[int, typer.Option(min=1, metavar="N", help="The most tokens to write.")] = 1024,
    temperature: Annotated[float, typer.Option(min=0, metavar="T", help="0 takes the likeliest token.")] = 0,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, metavar="N", help="For sampling.")] = None,
) -> None:
    """Continue a prompt under a schema or a regex; with neither, only heal it."""
    parse_mode(heal)
    if not math.isfinite(temperature):
        raise UsageError(f"--temperature must be a finite number, not {temperature}")
    if chat and special_tokens:
        raise UsageError("--special-tokens is for raw prompts: a chat message is always plain text")
    parser = inputs.read_parser(schema, regex)
    source: Any = inputs.read_prompt(prompt)
    if chat:
        source = [{"role": "user", "content": source}]
        if prefill:
            source.append({"role": "assistant", "content": prefill})
    result = models.load(model, engine).generate(
        source,
        parser,
        max_tokens=max_tokens,
        heal=heal,
        prefill="auto" if prefill is None else prefill,
        special_tokens=special_tokens,
        seed=seed,
        temperature=temperature,
    )
    print(result.text, flush=True)
    _check_finished(result, is_constrained=parser is not None)


def _check_finished(result: Result, *, is_constrained: bool) -> None:
    from pydantic import ValidationError

    if result.finish_reason == "length":
        print("lmfe-heal: the output was cut off by --max-tokens or the model's context", file=sys.stderr)
        raise typer.Exit(1 if is_constrained else 0)
    try:
        _ = result.value
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (error.title, *first["loc"])))
        raise UsageError(f"the output fits the schema, but {place} objects: {first['msg']}") from None
