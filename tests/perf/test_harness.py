"""The benchmarks must notice a wrong engine, and compare like with like."""

import gzip
import json
from dataclasses import asdict

import pytest

from lmfe_heal import Vocabulary
from lmfe_heal.cli.timing.engines import OURS, LmfeHeal, TokenTable
from perf import combinators, corpus, maskbench, replay, results, targets, walks
from perf.replay import Case, Instance, Replay, Replayer

BYTES = TokenTable([*(bytes([byte]) for byte in range(256)), None], 256)


@pytest.mark.parametrize(
    ("schema", "labels", "outcome", "detail"),
    [
        ({"type": "integer"}, {"12": True, "1x": False, "-": False}, replay.PASS, ""),
        ({"type": "integer"}, {"12x": True}, replay.VALID_REJECTED, "b'x' after '12'"),
        ({"type": "array"}, {"[1": True}, replay.VALID_REJECTED, "the end after '[1'"),
        ({"type": "integer"}, {"1": False, "x": True}, replay.INVALID_ACCEPTED, "'1'"),
        (False, {"1": False}, replay.REFUSED, "schema at #"),
    ],
)
def test_a_replay_is_judged_by_its_labels(schema, labels, outcome, detail):
    instances = [Instance(valid, list(text.encode())) for text, valid in labels.items()]
    result = Replayer(LmfeHeal, BYTES)(Case("case", schema, instances))
    assert result.outcome == outcome
    assert detail in result.detail


def test_a_folder_and_a_file_give_the_same_nested_samples(tmp_path):
    entries = [{"name": f"{index:03}", "schema": {}, "tests": []} for index in range(200)]
    (tmp_path / "all.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, entries)).encode()))
    for entry in entries:
        (tmp_path / f"{entry['name']}.json").write_text('{"schema": {}}')
    small = list(corpus.read(tmp_path, corpus.Sample(share=0.1)))
    assert small == list(corpus.read(tmp_path / "all.gz", corpus.Sample(share=0.1)))
    large = list(corpus.read(tmp_path, corpus.Sample(share=0.5)))
    assert 0 < len(small) < len(large) < 200
    assert all(entry in large for entry in small)


def test_ratios_are_over_the_schemas_that_both_pass(tmp_path):
    def passed(name, time):
        return Replay(name, first_mask=time, steps=[[time]], valid=[True])

    runs = {
        OURS: [passed("both", 400), passed("ours", 90_000_000), Replay("theirs", replay.REFUSED)],
        "llguidance": [passed("both", 1000), Replay("ours", replay.TIME_OUT), passed("theirs", 1)],
    }
    settings = {"corpus": "corpus", "sample": asdict(corpus.Sample()), "timeout": 1}
    for engine, replays in runs.items():
        results.save(tmp_path / "maskbench" / "all" / f"{engine}.jsonl", settings, map(vars, replays))
    table = targets.report(tmp_path, maskbench.comparisons(tmp_path))
    assert "| Step, against llguidance, p50 | ≤ 0.15 | 0.4 (sample of 3) | **no** |" in table
    assert "| Step, against llguidance, p99.9 | ≤ 0.5 | 0.4 (sample of 3) | yes |" in table
    assert "| 90 ms (sample of 3, 0 timed out) | **no** |" in table
    assert "| Warm load, against our cold load | ≤ 0.1 | not measured |  |" in table


def test_a_server_is_judged_on_each_seed(tmp_path):
    rounds = [
        (OURS, 0, [10, 10]),
        ("llguidance", 0, [50, 50]),
        (OURS, 1, [10, 30]),
        ("llguidance", 1, [40, 40]),
    ]
    records = [
        {"engine": name, "seed": seed, "rounds": times, "collecting": 1} for name, seed, times in rounds
    ]
    results.save(tmp_path / "server-load.jsonl", {}, records)
    table = targets.report(tmp_path, [])
    assert "round, against llguidance, mean | ≤ 0.33 | 0.2 to 0.5 | **no**, in 1 of 2 |" in table
    assert "round, against llguidance, max | ≤ 1 | 0.2 to 0.75 | yes |" in table
    assert "server's time | ≤ 0.02 | 0.025 to 0.05 | **no**, in 2 of 2 |" in table


def test_a_combinator_is_compared_on_the_schemas_that_it_takes():
    refused = dict.fromkeys(combinators.SETTINGS)
    records = [refused | {combinators.ALONE: [10], "UnionParser": [11]}, refused | {combinators.ALONE: [900]}]
    assert combinators.ratios(results.Run({}, records)) == [{"p50": 1.1, "mean": 1.1, "p99": 1.1}]


def test_walks_notice_a_parser_that_is_too_loose():
    strict = {"type": "array", "items": {"type": "integer", "minimum": 0}}
    loose = {"type": "array", "items": {"type": "integer"}}
    walker, judge = walks.Walker(walks=40, seed=0, max_tokens=None), walks.Judge()
    for schema, outcome in [(strict, replay.PASS), (loose, walks.INVALID)]:
        _, _, documents = walker({"name": "case", "schema": schema, "tests": [{"data": [1, -2]}]})
        assert len(documents) == 40
        assert judge(strict, documents)[0] == outcome


def test_walks_notice_a_dead_end():
    walker = walks.Walker(walks=1, seed=0, max_tokens=None)
    walker.vocabulary = Vocabulary(
        [None if piece == b"l" else piece for piece in BYTES.pieces], eos_token_ids=[256]
    )
    outcome, detail, _ = walker({"name": "case", "schema": {"type": "null"}, "tests": []})
    assert outcome == walks.DEAD_END
    assert "nu'" in detail
