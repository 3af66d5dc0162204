import base64
import io

import openai
import pytest
import torch
from transformers import AutoTokenizer

from integrations.conformance_openai import *  # noqa: F403
from integrations.conformance_serve import *  # noqa: F403
from integrations.serving import NAME, running
from integrations.transformers.test_images import FIRST, SECOND, llava
from lmfe_heal.cli import models
from tests.test_docs import ROOT, blocks


@pytest.fixture(scope="module")
def served(model_folder):
    return model_folder, "transformers"


def test_the_manuals_example_runs(base_url):
    [(_, code)] = blocks(ROOT / "docs" / "servers.md", "python")
    exec(code.replace("http://127.0.0.1:8000/v1", base_url), {"__name__": "__main__"})


def test_a_vision_model_sees_an_inline_image(model_folder, tmp_path):
    def answer(image):
        image.save(file := io.BytesIO(), "PNG")
        url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
        reply = client.chat.completions.create(model=NAME, messages=messages, max_tokens=6, temperature=0)
        return reply.choices[0].message.content

    torch.manual_seed(0)
    for part in llava(
        AutoTokenizer.from_pretrained(model_folder, extra_special_tokens={"image_token": "<image>"})
    ):
        part.save_pretrained(tmp_path)
    wrapper = models.load_async(str(tmp_path), models.EngineName.transformers, 1, 256, images=True)
    with running(wrapper) as base, openai.OpenAI(base_url=base, api_key="unused") as client:
        assert answer(FIRST) == answer(FIRST) != answer(SECOND)
