"""The bodies of requests, and the calls of `stream` that they stand for."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from lmfe_heal.chat.replies.parser import ToolCallParser
from lmfe_heal.generation.engine import Options, as_list
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving.arguments import PREFIX, Arguments
from lmfe_heal.serving.openai.refusals import Refusal, invalid_body
from lmfe_heal.serving.parser_cache import shared_cache
from lmfe_heal.serving.structured import structured_parser
from lmfe_heal.vocabulary import Vocabulary

MOST_CHOICES = 32
"""`n` times the number of prompts."""

_MOST_IMAGES = 8
_WITHOUT_EFFECT = (
    *("user", "safety_identifier", "metadata", "store", "service_tier", "request_id", "prediction"),
    *("prompt_cache_key", "prompt_cache_retention", "cache_prompt", "keep_alive"),
)
"""These concern records, billing or speed."""
_TURNED_OFF: dict[str, Any] = {
    **{"top_logprobs": 0, "best_of": 1, "suffix": "", "modalities": ["text"], "stop_token_ids": []},
    **{"min_tokens": 0, "ignore_eos": False, "use_beam_search": False, "include_stop_str_in_output": False},
}
"""What is not supported, with the value that asks for nothing. Clients often send that."""
_SAMPLER = {
    *("temperature", "top_p", "top_k", "min_p"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
}
_LOWEST_TEMPERATURE = 1e-4
"""Below it the logits may overflow, and the likeliest token wins anyway."""
_SEEDS = (1 << 32) - 1
"""How many every engine takes."""

_Stop = Annotated[str, Field(min_length=1, max_length=256)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]


class _Fields(BaseModel):
    """A field that is not known is refused, as it might have changed the output. A null is left unset."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("expected a JSON object")
        return {name: value for name, value in data.items() if value is not None}


class _NamedSchema(_Fields):
    name: str = ""
    description: str = ""
    schema_: dict[str, Any] | bool = Field(alias="schema")
    strict: bool = True
    """The schema is enforced either way."""


class _ResponseFormat(_Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None

    def as_structured_outputs(self) -> dict[str, Any]:
        if (self.type == "json_schema") != (self.json_schema is not None):
            reason = 'the type "json_schema" and the field json_schema go together'
            raise Refusal(reason, param="response_format")
        if self.json_schema:
            return {"json": self.json_schema.schema_}
        return {"json_object": True} if self.type == "json_object" else {}


class _StreamOptions(_Fields):
    include_usage: bool = False
    include_obfuscation: bool = False


class Body(_Fields):
    """What both routes take."""

    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: Annotated[list[_Stop], Field(max_length=32)] | _Stop = []
    response_format: _ResponseFormat = _ResponseFormat(type="text")
    structured_outputs: dict[str, Any] = {}

    # Every setting is sent to the engine, so that none adds defaults of its own.
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float = Field(1, ge=0.1, le=10)
    presence_penalty: _Penalty = 0
    frequency_penalty: _Penalty = 0
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] = {}
    seed: int | None = None

    # Options of `generate`, which has their defaults.
    heal: StrictInt | str | None = None
    prefill: str | None = None
    on_limit: Literal["cut", "close"] | None = None
    describe: bool | None = None
    source: str | None = None
    confidence: bool | None = None

    usual_max_tokens: ClassVar[int]
    _passed_on: ClassVar[set[str]] = {"heal", "prefill", "on_limit", "describe", "source", "confidence"}

    @model_validator(mode="before")
    @classmethod
    def _without_idle_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        idle = [*_WITHOUT_EFFECT, *(name for name, off in _TURNED_OFF.items() if data.get(name) == off)]
        if data.get("logprobs") is False:  # Not 0, which asks for those of the chosen tokens.
            idle.append("logprobs")
        return {name: value for name, value in data.items() if name not in idle}

    @classmethod
    def read(cls, data: bytes) -> "Body":
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            raise invalid_body(error) from None

    @abstractmethod
    def prompts(self) -> list[Any]:
        """Each as `generate` takes it."""

    @abstractmethod
    def longest_text(self) -> int:
        """In characters, of a prompt."""

    def parser(self, vocabulary: Vocabulary) -> Recognizer | None:
        standard, given = self.response_format.as_structured_outputs(), self.structured_outputs
        if standard and given:
            raise Refusal("give this or response_format, not both", param="structured_outputs")
        if list(given) == ["parser"]:
            return shared_cache().parser_for(Arguments.read({f"{PREFIX}parser": given["parser"]}))
        return structured_parser(standard or given, vocabulary) if standard or given else None

    def token_limit(self, most: int) -> int:
        name = "max_completion_tokens" if self.max_completion_tokens else "max_tokens"
        asked: int | None = getattr(self, name)
        if self.max_tokens not in (None, asked):
            raise Refusal("this and max_tokens name one limit, but they differ", param=name)
        if asked and asked > most:
            raise Refusal(f"this server writes {most} tokens at most", param=name)
        return asked or min(self.usual_max_tokens, most)

    def options(self) -> Options:
        options = {name: getattr(self, name) for name in self._passed_on & self.model_fields_set}
        return options | ({"stop": as_list(self.stop)} if self.stop else {})

    def sampling(self, token_count: int, names: Mapping[str, str]) -> Options:
        """`names` has the engine's own for some of the settings."""
        settings = {name: float(getattr(self, name)) for name in _SAMPLER}
        settings["top_k"] = self.top_k if 0 < self.top_k < token_count else 0
        if self.temperature < _LOWEST_TEMPERATURE or self.top_p == 0:
            settings = {name: settings[name] for name in settings if name.endswith("penalty")}
            settings["temperature"] = 0
        check_ids(self.logit_bias, token_count, "logit_bias")
        bias = {"logit_bias": self.logit_bias} if self.logit_bias else {}
        return {names.get(name, name): value for name, value in (settings | bias).items()}

    def seed_of(self, choice: int) -> int | None:
        return None if self.seed is None else (self.seed + choice) % _SEEDS


class CompletionBody(Body):
    prompt: str | list[StrictInt] | list[str] | list[list[StrictInt]]
    echo: bool = False
    special_tokens: bool | None = None

    usual_max_tokens = 16
    _passed_on = Body._passed_on | {"special_tokens"}

    def prompts(self) -> list[Any]:
        is_one = isinstance(self.prompt, str) or not self.prompt or isinstance(self.prompt[0], int)
        prompts: list[Any] = [self.prompt] if is_one else list(self.prompt)
        if len(prompts) * self.n > MOST_CHOICES:
            raise Refusal(f"a request may ask for {MOST_CHOICES} choices in all", param="prompt")
        if self.echo and not isinstance(prompts[0], str):
            raise Refusal("only a prompt of text can be echoed", param="echo")
        return prompts

    def longest_text(self) -> int:
        return max(map(len, self.prompts()))


class _Image(BaseModel):
    url: str

    @field_validator("url")
    @classmethod
    def _is_inline(cls, url: str) -> str:
        if not url.startswith("data:image/"):
            raise ValueError("the server opens no URL or file; send the image as data:image/...;base64,...")
        return url


class _Part(BaseModel):
    """Other keys are dropped, so that none can name a file to a model's processor."""

    type: Literal["text", "refusal", "image_url"]
    text: str | None = None
    refusal: str | None = None
    image_url: _Image | None = None


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None

    def parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else [_Part(type="text", text=self.content)]


class ChatBody(Body):
    messages: list[_Message] = Field(min_length=1, max_length=4096)
    tools: list[dict[str, Any]] = Field([], max_length=128)
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None
    max_reasoning_tokens: int | None = Field(None, ge=0)

    usual_max_tokens = 4096
    _passed_on = Body._passed_on | {"chat_template_kwargs", "max_reasoning_tokens"}

    def prompts(self) -> list[Any]:
        messages = [message.model_dump(exclude_none=True) for message in self.messages]
        parts = [part for message in self.messages for part in message.parts()]
        if sum(part.image_url is not None for part in parts) > _MOST_IMAGES:
            raise Refusal(f"a chat may hold {_MOST_IMAGES} images at most", param="messages")
        ends_with_its_own = self.messages[-1].role == "assistant"
        if self.add_generation_prompt == self.continue_final_message:
            reason = "a reply either starts a turn, or goes on with continue_final_message"
            raise Refusal(reason, param="add_generation_prompt")
        if self.continue_final_message and not ends_with_its_own:
            raise Refusal("the last message is not the assistant's", param="continue_final_message")
        if ends_with_its_own and not self.continue_final_message:
            messages.append({"role": "assistant", "content": ""})  # `generate` always continues the last.
        return [messages]

    def longest_text(self) -> int:
        return sum(len(part.text or "") for message in self.messages for part in message.parts())

    def options(self) -> Options:
        options = super().options()
        if 1 in (self.max_tokens, self.max_completion_tokens) and not self.continue_final_message:
            options.setdefault("heal", 0)  # Or the one token would go to the end of the template.
        if self.tools:
            key = ("tools", json.dumps([self.tools, self.tool_choice, self.parallel_tool_calls]))
            options["tools"] = shared_cache().get(key, self._parser_of_tools)
        elif self.tool_choice not in ("auto", "none"):
            raise Refusal("the request has no tools", param="tool_choice")
        return options

    def _parser_of_tools(self, limits: Limits) -> Recognizer:
        parallel = False if self.parallel_tool_calls is False else None  # True only permits several calls.
        options: Options = {"tool_choice": self.tool_choice, "parallel": parallel, "limits": limits}
        return recognizer_of(ToolCallParser(self.tools, key_order="declared", **options))


def check_ids(ids: Iterable[int], token_count: int, param: str) -> None:
    if not all(0 <= token_id < token_count for token_id in ids):
        raise Refusal(f"the model's token ids are 0 to {token_count - 1}", param=param)
