"""`lmfe-heal demo`."""

from lmfe_heal.cli import models
from lmfe_heal.cli.terminal import printable

RECORD_PROMPT = 'Grace Hopper was born in 1906 in New York. As JSON: {"name": "Grace Hopp'
CODE_PROMPT = "print('Hel"


def demo(
    model: models.ModelOption = None, engine: models.EngineOption = models.EngineName.transformers
) -> None:
    """Watch a small model finish a record from the middle of a string, and see what healing changes."""
    from pydantic import BaseModel
    from rich.console import Console

    class Person(BaseModel):
        name: str
        born: int
        city: str

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def show(label: str, prompt: str, completion: str) -> None:
        console.print(f"  {label:<17}{printable(prompt)}", end="")
        console.print(printable(completion), style="bold green")

    generator = models.load(model, engine)

    console.print("A typed record from a prompt that stops in the middle of a string", style="bold")
    show("schema", "Person(name: str, born: int, city: str)", "")
    show("prompt", RECORD_PROMPT, "")
    result = generator.generate(RECORD_PROMPT, Person, max_tokens=100, temperature=0)
    show("result.text", result.text.removesuffix(result.completion), result.completion)
    show("result.value", repr(result.value), "")

    console.print("\nA prompt that stops in the middle of a token", style="bold")
    show("prompt", CODE_PROMPT, "")
    for label, mode in (("without healing", "0"), ("with healing", "auto")):
        result = generator.generate(CODE_PROMPT, heal=mode, max_tokens=12, temperature=0)
        show(label, CODE_PROMPT, result.completion.partition("\n")[0])
