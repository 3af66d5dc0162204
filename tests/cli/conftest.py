import io
import json
import sys
from pathlib import Path

import pytest

from lmfe_heal.cli import main, models
from tests.cli.echo import Echo
from tests.cli.samples import COMMAND


@pytest.fixture
def echo(smollm2):
    return Echo(smollm2)


@pytest.fixture
def extract(capsys, monkeypatch, tmp_path, echo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load", echo.load)

    def run(name, content, *arguments):
        data = content.encode() if isinstance(content, str) else content
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        elif data is not None:
            Path(name).write_bytes(data)
        status = main(["extract", name, *COMMAND, *arguments])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run
