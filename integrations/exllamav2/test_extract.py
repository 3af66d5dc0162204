import json

from integrations.exllamav2 import harness
from lmfe_heal.cli import main


def test_extract_runs_a_real_model_on_this_engine(tmp_path, capsys):
    records = tmp_path / "people.jsonl"
    records.write_text('{"text": "Ada was born in 1815."}\n{"text": "Grace was born in 1906."}\n')
    options = ["--prompt", "{text} Year: ", "--no-chat", "--no-describe", "--regex", r"\d{4}"]
    with harness.on_cpu():
        assert main(["extract", str(records), *options, "--engine", "exllamav2"]) == 0
    assert [json.loads(line)["value"] for line in capsys.readouterr().out.splitlines()] == ["1815", "1906"]
