"""One history in OpenAI's form, under small templates that each have a habit of real ones."""

import copy
import json

import pytest
from openai.types.chat import ChatCompletionMessage

from lmfe_heal.chat.adapting import Adapter, shows_tools
from lmfe_heal.chat.messages import checked_message, is_chat
from lmfe_heal.chat.template import renderer_of
from lmfe_heal.errors import UsageError

CALLS = "{% for c in m.tool_calls %}<{{ c.function.name }} {{ c.function.arguments | tojson }}>{% endfor %}"


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


def turns(content="{{ m.content }}", calls=CALLS, check=""):
    return each(check + "[{{ m.role }}]" + content + calls)


def refusing(condition):
    return "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}"


def adapted(messages, render, example_call=None):
    return Adapter(render, None).adapt([checked_message(message) for message in messages], example_call)


def shown(template, messages, **options):
    render, before = renderer_of(template), copy.deepcopy(messages)
    text = render(adapted(messages, render, **options), add_generation_prompt=True)
    assert messages == before
    return text


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def asks(*names, content=None, **more):
    functions = [{"name": name, "arguments": '{"x":"é"}'} for name in names]
    calls = [{"id": f"call_{each['name']}", "type": "function", "function": each} for each in functions]
    return said("assistant", content, tool_calls=calls, **more)


def result(name):
    return said("tool", name.upper(), tool_call_id=f"call_{name}")


Q = said("user", "Q")
LOOP = [Q, asks("f"), result("f")]
AS_TEXT = "{% for c in m.tool_calls %}<{{ c.function.name + ' ' + c.function.arguments }}>{% endfor %}"


@pytest.mark.parametrize(
    "template",
    [
        turns(),
        turns(content="{{ '' + m.content }}"),
        turns(content="{% for part in m.content %}{{ part.text }}{% endfor %}"),
        turns(content="{{ m.content[0].text if m.role == 'user' else m.content }}"),
        turns(calls=AS_TEXT),
        turns(calls=CALLS.replace(" | tojson", "")),
        turns(calls=CALLS.replace("c.function", "c")),
        turns(calls="{% if m.content is not string %}" + CALLS + "{% endif %}"),
        turns(check=refusing("m.tool_calls and m.tool_calls[0].id | length != 9")),
        turns(check=refusing("m.role == 'assistant' and m.reasoning_content is undefined")),
    ],
)
def test_a_call_and_its_result(template):
    assert shown(template, LOOP) == '[user]Q[assistant]<f {"x": "é"}>[tool]F'


def test_the_clients_own_objects_and_older_forms():
    expected = shown(turns(), LOOP)
    reply = ChatCompletionMessage.model_validate(asks("f"))
    assert is_chat([reply])
    for message in reply, reply.model_dump(), asks("f", content=[]):
        assert shown(turns(), [Q, message, result("f")]) == expected
    older = said("assistant", None, function_call={"name": "f", "arguments": '{"x": "é"}'})
    assert shown(turns(), [Q, older, said("function", "F", name="f")]) == expected
    assert shown(turns(), [Q, said("assistant", None, refusal="No"), Q]) == "[user]Q[assistant]No[user]Q"


def test_results_get_their_calls_names_order_and_new_ids():
    template = turns(
        check=refusing("m.tool_call_id and m.tool_call_id | length != 9"),
        content="{{ m.name }}{{ m.content }}",
    )
    _, call, *results = adapted([Q, asks("f", "g"), result("g"), result("f")], renderer_of(template))
    assert [(each["name"], each["content"]) for each in results] == [("f", "F"), ("g", "G")]
    ids = [each["id"] for each in call["tool_calls"]]
    assert ids == [each["tool_call_id"] for each in results] and len(set(ids)) == 2


def test_a_name_that_only_the_id_can_show():
    template = turns(
        content="{{ m.tool_call_id }}{{ m.content }}", calls=CALLS.replace("function.name", "id")
    )
    assert shown(template, LOOP) == '[user]Q[assistant]<functions.f:0 {"x": "é"}>[tool]functions.f:0F'


@pytest.mark.parametrize(
    "template",
    [
        turns(calls=CALLS.replace("m.tool_calls", "(m.tool_calls or [])[:1]")),
        turns(check=refusing("m.tool_calls | length > 1")),
    ],
)
def test_several_calls_where_a_turn_holds_one(template):
    messages = [Q, asks("f", "g"), result("g"), result("f")]
    assert shown(template, messages) == shown(turns(), [*LOOP, asks("g"), result("g")])


def test_text_beside_calls_is_not_lost():
    template = turns(content="{{ m.content if not m.tool_calls }}")
    messages = [Q, asks("f", content="Wait"), result("f"), said("assistant", "Done"), Q]
    assert shown(template, messages).startswith("[user]Q[assistant]Wait[assistant]<f")
    texts = "messages | rejectattr('tool_calls') | rejectattr('tool_call_id') | map(attribute='role') | join"
    alternating = refusing(f"'assistantassistant' in {texts}") + template
    assert shown(alternating, messages).endswith("[tool]F[assistant]Wait\n\nDone[user]Q")


def test_calls_become_text_where_a_template_writes_none():
    call = json.dumps({"name": "f", "arguments": {"x": "é"}}, ensure_ascii=False)
    expected = (
        f"[user]Q[assistant]<tool_call>\n{call}\n</tool_call>[user]<tool_response>\nF\n</tool_response>"
    )
    assert shown(turns(calls=""), LOOP) == expected
    knows_results = turns(calls="{{ '!' if m.role == 'tool' }}")
    assert (
        shown(knows_results, LOOP, example_call="... of {...}")
        == '[user]Q[assistant]"f" of {"x": "é"}[tool]F!'
    )


def test_a_developer_is_the_system_unless_the_template_knows_one():
    messages = [said("developer", "D"), Q]
    assert shown(turns(), messages) == "[system]D[user]Q"
    assert shown(turns(calls="{{ '!' if m.role == 'developer' }}"), messages) == "[developer]D![user]Q"
    first_only = each("{{ m.content if loop.first or m.role == 'user' }}")
    assert shown(first_only, [said("system", "S"), *messages]) == "S\n\nDQ"


@pytest.mark.parametrize("wanted", ["reasoning_content", "thinking", "reasoning", "tool_plan"])
@pytest.mark.parametrize("given", ["reasoning_content", "reasoning"])
def test_reasoning_goes_under_the_templates_key(given, wanted):
    template = turns(check="{{ m." + wanted + " }}")
    assert "Hm[assistant]" in shown(template, [Q, asks("f", **{given: "Hm"}), result("f")])


def test_a_call_that_went_wrong_is_shown_as_written_or_refused():
    broken = said("assistant", None, tool_calls=[{"function": {"name": "f", "arguments": '{"x": '}}])
    assert shown(turns(calls=AS_TEXT), [Q, broken]) == '[user]Q[assistant]<f {"x": >'
    with pytest.raises(UsageError, match=r"drop a call in messages\[1\]"):
        shown(turns(calls=CALLS.replace("tojson", "tojson if c.function.arguments is mapping")), [Q, broken])


@pytest.mark.parametrize(
    ("template", "messages", "index"),
    [
        (each("{{ m.content if m.role != 'system' }}"), [said("system", "S"), Q], 0),
        ("{{ messages[-1].content }}", [Q, said("assistant", "A"), Q], 0),
        (each("{{ m.content if m.role == 'user' }}"), LOOP, 1),
        (each("{{ m.content if m.role == 'user' or loop.first }}"), [Q, said("system", "S"), Q], 1),
    ],
)
def test_what_no_form_shows_is_refused(template, messages, index):
    with pytest.raises(UsageError, match=rf"would drop .* messages\[{index}\]"):
        shown(template, messages)


def test_templates_that_need_tools_and_their_descriptions():
    render = renderer_of(
        "{% for t in tools %}{{ t.function.name + t.function.description }}{% endfor %}" + turns()
    )
    assert shows_tools(render) and not shows_tools(renderer_of(turns()))
    assert not shows_tools(render, [{"function": {"name": 1}}])
    assert Adapter(render, None).render([Q]) == "[user]Q"
    assert Adapter(render, [{"function": {"name": "f"}}]).render([Q]) == "f[user]Q"
