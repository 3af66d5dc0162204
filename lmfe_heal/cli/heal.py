"""`lmfe-heal heal`."""

from typing import Annotated

import typer

from lmfe_heal import healing
from lmfe_heal.cli import constraints, inputs
from lmfe_heal.cli.models import DEFAULT_MODEL
from lmfe_heal.healing.modes import parse_mode
from lmfe_heal.vocabulary import Vocabulary, table_of

_PREFILL_HELP = "The start of the output, which PROMPT ends with; '' for none."


@constraints.with_schema_options
def heal(
    prompt: inputs.PromptArgument,
    tokenizer: Annotated[
        str, typer.Option(metavar="SOURCE", help="A hub id, a model folder or a tokenizer file.")
    ] = DEFAULT_MODEL,
    mode: Annotated[str, typer.Option("--mode", metavar="MODE", help=inputs.MODE_HELP)] = "auto",
    schema: constraints.SchemaOption = None,
    regex: constraints.RegexOption = None,
    grammar: constraints.GrammarOption = None,
    prefill: Annotated[str, typer.Option(metavar="TEXT", help=_PREFILL_HELP)] = "auto",
    special_tokens: inputs.SpecialTokensOption = False,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="The most tokens to list; 0 for all.")] = 100,
    source: constraints.SourceOption = None,
    *,
    schema_options: constraints.SchemaOptions,
) -> None:
    """Show what healing keeps of a prompt, and which tokens may come next. Needs no model."""
    parse_mode(mode)
    parser = constraints.with_source(constraints.read_parser(schema, regex, grammar, schema_options), source)
    text = inputs.read_prompt(prompt)
    vocabulary = Vocabulary.load(tokenizer)
    healed = healing.heal(text, vocabulary, parser, prefill=prefill, mode=mode, special_tokens=special_tokens)
    candidates = healed.matcher().allowed_tokens()
    names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}

    def spell(*tokens: int) -> str:
        return _quoted(
            b"".join(table_of(vocabulary).piece(token) or names.get(token, b"") for token in tokens)
        )

    print(f"mode:       {healed.mode}")
    print(f"kept:       {spell(*healed.input_ids)}")
    print(f"pending:    {_quoted(healed.pending)}")
    if healed.prefill:
        print(f"prefill:    {healed.prefill!r}")
    if len(candidates) == len(vocabulary):
        print(f"candidates: all {len(candidates)} tokens")
        return
    print(f"candidates: {len(candidates)}")
    listed = candidates[: limit or None]
    for token in listed:
        print(f"{token:>10}  {spell(token)}")
    if len(listed) < len(candidates):
        print(f"and {len(candidates) - len(listed)} more; --limit 0 lists all")


def _quoted(data: bytes) -> str:
    """As a Python literal, so that spaces and control characters show."""
    try:
        return repr(data.decode())
    except UnicodeDecodeError:
        return repr(data)
