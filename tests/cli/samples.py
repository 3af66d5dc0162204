"""What the tests of `extract` run it on."""

import json

SCHEMA = json.dumps(
    {"type": "object", "properties": {"said": {"type": "string", "description": "Its words"}}}
)
PROMPT = 'Say «{"said": "{text}"}»'
COMMAND = ["--schema", SCHEMA, "--prompt", PROMPT, "--batch-size", "2"]
TEXTS = ["one", "two, or é", "three; 3", "four", "five"]
CSV = 'id,text\n1,one\n2,"two, or é"\n3,three; 3\n4,four\n5,five\n'
JSONL = "".join(
    json.dumps({"id": n, "text": text}, ensure_ascii=False) + "\n" for n, text in enumerate(TEXTS)
)


def said(lines):
    return [line["value"]["said"] if "value" in line else line["line"] for line in lines]
