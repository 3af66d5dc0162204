"""These generators share our code with those that run the whole suite, so they run a part of it."""

import pytest

from integrations.conformance import (  # noqa: F401
    context,
    scripted,
    test_a_failed_row_spares_the_others,
    test_a_stop_string_ends_free_text_but_not_in_the_pending_bytes,
    test_banning_all_that_is_allowed_is_a_fault,
    test_exact_healing_weighs_whole_branches,
    test_sampler_settings_pass_through_and_a_seed_repeats,
    test_the_context_bounds_the_output,
    test_the_engine_is_usable_after_a_fault_in_the_model,
)
from integrations.conformance_extraction import (  # noqa: F401
    test_an_open_stream_holds_up_no_other_call,
    test_closing_a_stream_stops_the_model,
    test_skipping_forced_tokens_saves_passes_of_a_real_model,
    test_skipping_keeps_the_context_across_a_page_of_the_cache,
)
from integrations.conformance_real import test_the_same_prompts_and_schemas_give_valid_healed_output  # noqa: F401
from integrations.exllamav2.test_wrap import ban, real, real_and_passes, stop_option, wrap_predictor  # noqa: F401


@pytest.fixture(params=["unpaged", "async", "base"])
def kind(request):
    return request.param
