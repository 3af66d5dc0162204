"""Fits a chat to a template. Templates differ in what they take, and most drop the rest without a word.

So each text of a chat gets a mark, and a form of the chat fits when the template writes all the marks.
Small chats of our own, the probes, show which form a template wants for each thing.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

from lmfe_heal.chat import rewrites
from lmfe_heal.chat.describing import HERMES_CALL
from lmfe_heal.chat.messages import Chat, Tools, as_parts, is_continued
from lmfe_heal.chat.model import Render
from lmfe_heal.chat.rewrites import Rewrite, unchanged
from lmfe_heal.errors import UsageError

_MARK = f"m{secrets.token_hex(8)}"
_QUESTION = {"role": "user", "content": "question"}
_ANSWER: dict[str, Any] = {"role": "assistant", "content": "answer", "reasoning_content": ""}
_FUNCTION = {"name": "probe", "arguments": {"key": "value"}}
_CALL: dict[str, Any] = {
    **_ANSWER,
    "content": "",
    "tool_calls": [{"id": "call_1", "type": "function", "function": _FUNCTION}],
}
_RESULT = {"role": "tool", "content": "result", "tool_call_id": "call_1", "name": "probe"}
_IMAGE = {"type": "image", "image": f"{_MARK}image"}
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning", "thought", "tool_plan")


def shows_tools(render: Render, tools: Tools = None) -> bool:
    """Whether the template tells the model of tools. Some fail on the schemas of these very `tools`."""
    parameters = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
    probe = {"type": "function", "function": {"name": _MARK, "parameters": parameters}}
    adapter = Adapter(render, [*(tools or []), probe])
    questions = [_QUESTION], rewrites.with_parts({"user"}, [_QUESTION])
    return any(_MARK in adapter._text(question) for question in questions)


class Adapter:
    def __init__(self, render: Render, tools: Tools) -> None:
        self._render, self._tools = render, tools

    def render(self, chat: Chat, *, continues: bool = False) -> str:
        """Raises `UsageError` for whatever the template raises."""
        errors = []
        # Some templates can't do without a list of tools, or without the optional fields of each.
        for tools in (self._tools, [*map(_filled, self._tools)]) if self._tools else (None, []):
            try:
                return self._render(chat, add_generation_prompt=not continues, tools=tools)
            except Exception as error:  # A template is a program, and may raise anything.
                errors.append(error)
        raise UsageError(f"the chat template refuses these messages: {errors[0]}") from errors[0]

    def adapt(self, chat: Chat, example_call: str | None = None) -> Chat:
        """The chat in the form that the template wants. Raises `UsageError` if no form is shown whole.

        Under a template that writes no calls, they become text like `example_call`.
        """
        faults = []
        for steps in self._forms(chat, example_call or HERMES_CALL):
            if (fault := self._fault(chat, steps)) is None:
                return _rewritten(chat, steps)
            faults.append(fault)
        raise faults[0]

    def _forms(self, chat: Chat, example_call: str) -> Iterator[list[Rewrite]]:
        """The rewrites to try, the fewest first."""
        is_plain = all(
            message["role"] in ("system", "user", "assistant") and message.keys() == {"role", "content"}
            for message in chat
        )
        if is_plain and self._fault(chat, []) is None:
            yield []
        first: list[Rewrite] = [rewrites.linked]
        parts = self._parts()
        last: list[Rewrite] = [parts]
        roles = {message["role"] for message in chat}
        if "developer" in roles and (
            "system" in roles or not self._knows("developer", [], [_QUESTION], parts)
        ):
            first.append(partial(rewrites.with_role, "developer", "system"))
        if any(message.get("reasoning_content") for message in chat):
            last.insert(0, self._reasoning(parts))
        if "tool" in roles or any("tool_calls" in message for message in chat):
            if calls := self._calls(parts):
                last = [*calls, *last]
            else:
                first.append(partial(rewrites.with_calls_as_text, example_call))
                if not self._knows("tool", [_QUESTION, _ANSWER], [], parts):
                    first.append(rewrites.with_results_as_text)
        tried = []
        for between in product(
            (unchanged, rewrites.text_before_calls, rewrites.one_text_a_turn),
            (unchanged, rewrites.merged),
            (unchanged, rewrites.one_call_at_a_time),
            (unchanged, rewrites.with_empty_reasoning),
        ):
            if (form := _rewritten(chat, [*first, *between])) not in tried:
                tried.append(form)
                yield [*first, *between, *last]

    def _parts(self) -> Rewrite:
        """A role's content stays a string, unless the template only shows a list of parts."""
        probes: dict[str, Chat] = {
            "user": [_QUESTION],
            "system": [{"role": "system", "content": "rule"}, _QUESTION],
            "assistant": [_QUESTION, _ANSWER, _QUESTION],
            "tool": [_QUESTION, _ANSWER, _RESULT],
        }
        roles: set[str] = set()
        for role, probe in probes.items():
            text, listed = (partial(rewrites.with_parts, each) for each in (roles, roles | {role}))
            if self._fault(probe, [text]) and not self._fault(probe, [listed]):
                roles.add(role)
        return partial(rewrites.with_parts, roles | {"developer"} if "system" in roles else roles)

    def _knows(self, role: str, before: Chat, after: Chat, parts: Rewrite) -> bool:
        """Many templates write any role that they are given, though their model has seen only a few."""
        known, unknown = (
            self._text(parts([*before, {"role": name, "content": _MARK}, *after])).lower()
            for name in (role, "stranger")
        )
        return _MARK in known and known.replace(role, "stranger") != unknown.replace(role, "stranger")

    def _reasoning(self, parts: Rewrite) -> Rewrite:
        """Which turns' reasoning is shown, if any, is the template's choice. We only find the key for it."""
        thinking = {"reasoning_content": _MARK}
        probes: list[Chat] = [[_QUESTION, _ANSWER | thinking], [_QUESTION, _CALL | thinking, _RESULT]]
        choices = [partial(rewrites.with_reasoning_under, key) for key in _REASONING_KEYS]
        shown = (step for step in choices for probe in probes if _MARK in self._text(parts(step(probe))))
        return next(shown, unchanged)

    def _calls(self, parts: Rewrite) -> list[Rewrite] | None:
        """The form in which the template writes a call and its result, if there is one."""
        probe: Chat = [_QUESTION, _CALL, _RESULT]
        # The search is long, and needless if a call changes nothing.
        turns = _CALL, _CALL | {"content": None}, _ANSWER | {"content": ""}, _ANSWER | {"content": None}
        texts = [self._text(parts([_QUESTION, turn, _RESULT])) for turn in turns]
        if texts[0] and texts[:2] == texts[2:]:
            return None
        for results, ids, arguments, *others in product(
            (unchanged, rewrites.with_results_as_text),
            (unchanged, rewrites.with_short_ids, rewrites.with_names_in_ids),
            (unchanged, rewrites.with_arguments_as_text),
            (unchanged, rewrites.with_flat_calls),
            (unchanged, rewrites.with_null_beside_calls),
        ):
            steps: list[Rewrite] = [ids, arguments, *others, results]
            if self._fault(probe, [*steps, parts]):
                continue
            # A template that expects text shows a dict as Python prints it.
            is_printed = repr(_FUNCTION["arguments"]) in self._text(_rewritten(probe, [*steps, parts]))
            as_text: list[Rewrite] = [rewrites.with_arguments_as_text, *steps]
            return as_text if is_printed and not self._fault(probe, [*as_text, parts]) else steps
        return None

    def _text(self, chat: Chat) -> str:
        try:
            return self.render(chat, continues=is_continued(chat[-1]))
        except UsageError:
            return ""

    def _fault(self, chat: Chat, steps: Sequence[Rewrite]) -> UsageError | None:
        """Why the template does not show the whole chat after these rewrites, if it does not."""
        marks = _Marks()
        marked = [marks.message(message, index) for index, message in enumerate(chat)]
        try:
            text = self.render(_rewritten(marked, steps), continues=is_continued(chat[-1]))
        except UsageError as error:
            return error
        shown = set(re.findall(rf"{_MARK}\d+m", text))
        for mark, place in marks.places.items():
            if mark not in shown:
                return UsageError(f"the chat template would drop {place}")
        # An image is shown if the text would differ without it, and it is not just printed as a dict.
        for index, others in _without_an_image(marked):
            if _IMAGE["image"] in text or text == self._text(_rewritten(others, steps)):
                return UsageError(f"the chat template would drop an image of messages[{index}]")
        return None


class _Marks:
    def __init__(self) -> None:
        self.places: dict[str, str] = {}

    def message(self, message: dict[str, Any], index: int) -> dict[str, Any]:
        place = f"messages[{index}], whose role is {message['role']!r}"
        marked = {**message, "content": self._content(message["content"], f"the text of {place}")}
        if "tool_calls" in message:
            marked["tool_calls"] = [self._call(call, f"a call in {place}") for call in message["tool_calls"]]
        return marked

    def _content(self, content: Any, place: str) -> Any:
        if isinstance(content, list):
            return [
                {**part, "text": self._content(part["text"], place)} if "text" in part else _IMAGE
                for part in content
            ]
        # At the end, since templates cut the assistant's reasoning off the start.
        return content + self._new(place) if content.strip() else content

    def _call(self, call: dict[str, Any], place: str) -> dict[str, Any]:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        mark = self._new(place)
        arguments = {**arguments, "marked": mark} if isinstance(arguments, dict) else arguments + mark
        return {**call, "function": {"name": name + self._new(place), "arguments": arguments}}

    def _new(self, place: str) -> str:
        mark = f"{_MARK}{len(self.places)}m"
        self.places[mark] = place
        return mark


def _without_an_image(chat: Chat) -> Iterator[tuple[int, Chat]]:
    for index, message in enumerate(chat):
        parts = as_parts(message["content"])
        for at in (at for at, part in enumerate(parts) if part["type"] == "image"):
            others = {**message, "content": parts[:at] + parts[at + 1 :]}
            yield index, [*chat[:index], others, *chat[index + 1 :]]


def _filled(tool: dict[str, Any]) -> dict[str, Any]:
    empty = {"type": "object", "properties": {}, "required": []}
    parameters = empty | tool["function"].get("parameters", {})
    return {**tool, "function": {"description": "", **tool["function"], "parameters": parameters}}


def _rewritten(chat: Chat, steps: Sequence[Rewrite]) -> Chat:
    return reduce(lambda result, step: step(result), steps, chat)
