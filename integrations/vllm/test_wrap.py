"""The conformance suite on an offline `LLM`."""

import pytest

from integrations.conformance import *  # noqa: F403
from integrations.conformance_evidence import test_labels_are_weighed_as_whole_texts  # noqa: F401
from integrations.conformance_extraction import *  # noqa: F403
from integrations.conformance_options import *  # noqa: F403
from integrations.conformance_real import *  # noqa: F403
from integrations.conformance_structure import *  # noqa: F403
from integrations.vllm import engines
from lmfe_heal import UsageError
from lmfe_heal.integrations.vllm import wrap

# vLLM runs the model for every token, so none is skipped or marked as forced.
del test_skipping_forced_tokens_saves_passes_of_a_real_model  # noqa: F821
del test_skipping_changes_no_output_at_any_limit  # noqa: F821
del test_skipping_keeps_the_context_across_a_page_of_the_cache  # noqa: F821
del test_a_real_models_trace_spells_the_output_and_names_the_places  # noqa: F821


@pytest.fixture(scope="module")
def real(model_folder):
    return wrap(engines.start(model_folder))


@pytest.fixture
def wrap_predictor(tiny):
    """A test's wrappers share one engine, which takes the predictor of the one that is running."""

    def make(predict):
        model = wrap(tiny)
        send = model._engine._send

        def send_predicting(orders):
            with engines.predicting(tiny, predict):
                yield from send(orders)

        model._engine._send = send_predicting
        return model

    return make


@pytest.fixture
def stop_option():
    return "stop"


@pytest.fixture
def ban(smollm2):
    return lambda ids: {"bad_words": [smollm2.pieces[token].decode().strip() for token in ids]}


def test_confidence_is_refused_with_the_reason(tiny):
    with pytest.raises(UsageError, match="likeliest tokens"):
        wrap(tiny).generate("a", {"type": "boolean"}, confidence=True)
