"""`lmfe-heal generate`."""

from typing import Annotated, Any

import typer

from lmfe_heal.cli import constraints, inputs, models
from lmfe_heal.cli.explain import draw_trace
from lmfe_heal.cli.terminal import print_output, report
from lmfe_heal.errors import UsageError
from lmfe_heal.generation import Result
from lmfe_heal.healing.modes import parse_mode

_PREFILL_HELP = (
    "The start of the output, which PROMPT ends with; '' for none. With --chat, the start of the "
    "assistant's answer. By default an unfinished JSON object or array is found."
)


@constraints.with_schema_options
def generate(
    prompt: inputs.PromptArgument,
    schema: constraints.SchemaOption = None,
    regex: constraints.RegexOption = None,
    grammar: constraints.GrammarOption = None,
    prefill: Annotated[str | None, typer.Option(metavar="TEXT", help=_PREFILL_HELP)] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Send PROMPT as a user's message.")] = False,
    special_tokens: inputs.SpecialTokensOption = False,
    model: models.ModelOption = None,
    engine: models.EngineOption = models.EngineName.transformers,
    heal: inputs.HealOption = "auto",
    max_tokens: inputs.MaxTokensOption = 1024,
    on_limit: inputs.OnLimitOption = inputs.OnLimit.cut,
    describe: inputs.DescribeOption = False,
    temperature: inputs.TemperatureOption = 0,
    seed: inputs.SeedOption = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show on stderr what the mask did at each token.")
    ] = False,
    source: constraints.SourceOption = None,
    *,
    schema_options: constraints.SchemaOptions,
) -> None:
    """Continue a prompt under a schema, a regex or a grammar; with none, only heal it."""
    parse_mode(heal)
    if chat and special_tokens:
        raise UsageError("--special-tokens is for raw prompts: a chat message is always plain text")
    parser = constraints.with_source(constraints.read_parser(schema, regex, grammar, schema_options), source)
    asked: Any = inputs.read_prompt(prompt)
    if chat:
        asked = [{"role": "user", "content": asked}]
        if prefill:
            asked.append({"role": "assistant", "content": prefill})
    result = models.load(model, engine).generate(
        asked,
        parser,
        max_tokens=max_tokens,
        on_limit=on_limit.value,
        describe=describe,
        trace=explain,
        heal=heal,
        prefill="auto" if prefill is None else prefill,
        special_tokens=special_tokens,
        seed=seed,
        temperature=temperature,
    )
    print_output(result.text)
    if explain:
        draw_trace(result)
    _check_finished(result, is_constrained=parser is not None)


def _check_finished(result: Result, *, is_constrained: bool) -> None:
    if result.finish_reason == "length":
        advice = "; --on-limit close finishes it within the limit" if is_constrained else ""
        report(f"the output was cut off by --max-tokens or the model's context{advice}")
        raise typer.Exit(1 if is_constrained else 0)
    if result.finish_reason == "closed":
        report("the output was closed early, so the model did not choose all of it")
    inputs.checked_value(result)
