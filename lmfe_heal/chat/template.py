"""Renders a chat template with no tokenizer: from its text, or from a model's folder."""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from lmfe_heal.chat.messages import REASONING_KEYS, Message, Tools
from lmfe_heal.chat.model import ChatModel, Render
from lmfe_heal.errors import UsageError
from lmfe_heal.lazy import cached_property


def renderer_of(source: str, **special_tokens: str) -> Render:
    """Renders the template as transformers does. `bos_token` and `eos_token` are empty unless given."""
    template = _compiled(source)
    defaults = {"bos_token": "", "eos_token": "", "documents": None, **special_tokens}

    def render(
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str:
        return template.render(
            defaults | template_kwargs,
            messages=[_as_shown(message) for message in messages],
            tools=tools,
            add_generation_prompt=add_generation_prompt,
        )

    return render


class TemplateChat(ChatModel):
    """A model whose chats a `ChatTemplate` renders. That is loaded for the first of them."""

    @abstractmethod
    def _load_template(self) -> ChatTemplate: ...

    @cached_property
    def _template(self) -> ChatTemplate:
        return self._load_template()

    @property
    def chat_template(self) -> str:
        return self._template.source

    @property
    def tool_template(self) -> str:
        return self._template.tool_source

    def render_chat(
        self,
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str:
        return self._template.render(
            messages, add_generation_prompt=add_generation_prompt, tools=tools, **template_kwargs
        )


class ChatTemplate:
    """A model folder's template, and the one that it may keep for chats with tools."""

    def __init__(self, folder: Path) -> None:
        config = _read_json(folder / "special_tokens_map.json") | _read_json(folder / "tokenizer_config.json")
        special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self.source = _find_source(folder, config, "default")
        self.tool_source = _find_source(folder, config, "tool_use")
        self._render = renderer_of(self.source, **special_tokens)
        self._render_with_tools = renderer_of(self.tool_source, **special_tokens)

    def render(self, messages: Sequence[Message], *, tools: Tools = None, **options: Any) -> str:
        return (self._render_with_tools if tools else self._render)(messages, tools=tools, **options)


@lru_cache(maxsize=16)
def _compiled(source: str) -> jinja2.Template:
    """A template comes with a download, so it runs in Jinja's sandbox."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationBlock]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_raise_exception, strftime_now=time.strftime)
    try:
        return environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(f"the chat template is malformed at line {error.lineno}: {error}") from None


def _as_shown(message: Message) -> dict[str, Any]:
    """Templates count on transformers to leave out nulls, and to give reasoning under two names."""
    shown = {key: value for key, value in message.items() if value is not None}
    for key in REASONING_KEYS:
        if key in shown:
            return {"thinking": shown[key], **shown, "reasoning_content": shown[key]}
    return shown


def _find_source(folder: Path, config: dict[str, Any], name: str) -> str:
    """The template of that name, or else the default one."""
    for file in (folder / "additional_chat_templates" / f"{name}.jinja", folder / "chat_template.jinja"):
        if file.is_file():
            return file.read_text(encoding="utf-8-sig")
    source = config.get("chat_template") or _read_json(folder / "chat_template.json").get("chat_template")
    if isinstance(source, list):
        by_name = {entry["name"]: entry["template"] for entry in source}
        source = by_name.get(name, by_name.get("default"))
    if not isinstance(source, str):
        raise UsageError(f"{folder} has no chat template; give the prompt as text")
    return source


def _read_json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)
