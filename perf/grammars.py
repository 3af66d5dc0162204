"""Public grammars, replayed beside the peers: python -m perf.grammars GRAMMARS.jsonl VOCABULARIES

A grammar passes if it compiles, each valid text is allowed and no invalid one is. Each engine has one
thread and a fresh process, and meets each grammar once. A step is a mask and an advance.
"""

import argparse
import json
import random
import re
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from time import perf_counter_ns
from typing import Any

import lark
import numpy as np
import tiktoken
from lark.indenter import PythonIndenter

from lmfe_heal import BudgetError, Error, GrammarParser, Matcher, Vocabulary
from lmfe_heal.cli.timing import engines
from lmfe_heal.cli.timing.engines import OURS, TokenTable
from perf import llama3
from perf.replay import INVALID_ACCEPTED, PASS, Case, Instance, Replay, Replayer, replay_all
from perf.tables import duration, figure, markdown, summarise

Record = dict[str, Any]

_STATISTICS = ("p50", "mean", "p99")
_PEER = "llguidance"


def parser_of(record: Record) -> GrammarParser:
    return GrammarParser(record["grammar"], start=record["start"], postlex=_indenter(record))


def _indenter(record: Record) -> PythonIndenter | None:
    if "indenter_newline" not in record:
        return None
    indenter = PythonIndenter()
    indenter.NL_type = record["indenter_newline"]
    return indenter


def _as_lark(record: Record) -> str:
    """As llguidance reads it: from `start`, and with special tokens by id."""
    text: str = record["grammar"]
    if record["syntax"] == "gbnf":
        return str(import_module("llguidance.gbnf_to_lark").gbnf_to_lark(text))
    for name, token in record.get("special_tokens", {}).items():
        text = text.replace(name, f"<[{token}]>")
    if record["start"] == "start":
        return text
    return f"start: {record['start']}\n" + re.sub(r"(?m)^([?!]*)start\b", r"\1former_start", text)


class LmfeHeal(engines.LmfeHeal):
    special_tokens: dict[str, int]

    def set_up(self) -> None:
        self.vocabulary = vocabulary_of(self.table, self.special_tokens)

    def compile(self, schema: Record) -> Any:
        return parser_of(schema)


def vocabulary_of(table: TokenTable, special_tokens: dict[str, int]) -> Vocabulary:
    return Vocabulary(table.pieces, eos_token_ids=[table.eos_token_id], special_tokens=special_tokens)


class LLGuidance(engines.LLGuidance):
    def compile(self, schema: Record) -> Any:
        grammar = self.library.LLMatcher.grammar_from_lark(_as_lark(schema))
        matcher = self.library.LLMatcher(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher


class XGrammar(engines.XGrammar):
    def compile(self, schema: Record) -> Any:
        if schema["syntax"] == "gbnf":
            return self.compiler.compile_grammar(schema["grammar"], root_rule_name=schema["start"])
        return self.compiler.compile_lark(_as_lark(schema))


class XGrammarDynamic(XGrammar):
    dynamic = True


class GlrMask(engines.GlrMask):
    def compile(self, schema: Record) -> Any:
        strategy = getattr(self.library.MaskStrategy, self.strategy)
        text = _as_lark(schema).removeprefix("%llguidance {}")  # The converter adds that.
        return self.library.Grammar.from_lark(text).compile(self.vocabulary, mask_strategy=strategy)


class GlrMaskFastCompile(GlrMask):
    strategy = "FAST_COMPILE"


ENGINES: dict[str, type[engines.Engine]] = {
    OURS: LmfeHeal,
    _PEER: LLGuidance,
    "xgrammar": XGrammar,
    "xgrammar-dynamic": XGrammarDynamic,
    "glrmask-fast-masks": GlrMask,
    "glrmask-fast-compile": GlrMaskFastCompile,
}


def _special_tokens(records: list[Record]) -> dict[str, int]:
    return {name: token for record in records for name, token in record.get("special_tokens", {}).items()}


def case_of(record: Record, encoding: tiktoken.Encoding) -> Case:
    """Texts that Lark's two parsers disagree on are left out."""
    special = record.get("special_tokens", {})

    def encoded(text: str) -> list[int]:
        parts = re.split(f"({'|'.join(map(re.escape, special))})", text) if special else [text]
        return [t for part in parts for t in ([special[part]] if part in special else encoding.encode(part))]

    tests = [test for test in record["tests"] if test["valid"] is not None]
    source = {key: value for key, value in record.items() if key != "tests"}
    return Case(record["name"], source, [Instance(test["valid"], encoded(test["text"])) for test in tests])


def _replayer(name: str, table: TokenTable, special_tokens: dict[str, int]) -> Replayer:
    LmfeHeal.special_tokens = special_tokens
    return Replayer(ENGINES[name], table)


def comparison(runs: dict[str, list[Replay]]) -> str:
    """Our times as a share of each peer's, over the grammars that both pass."""
    passed = {name: {run.name: run for run in own if run.outcome == PASS} for name, own in runs.items()}
    rows = []
    for name, own in runs.items():
        both = sorted(passed[name].keys() & passed[OURS].keys())
        ours, theirs = (_times([passed[engine][case] for case in both]) for engine in (OURS, name))
        times = [
            duration(mine) if name == OURS else figure(mine / other)
            for mine, other in zip(ours, theirs, strict=True)
        ]
        unsound = sum(run.outcome == INVALID_ACCEPTED for run in own)
        rows.append([name, f"{len(passed[name])} of {len(own)}", unsound, len(both), *times])
    steps = [f"step {statistic}" for statistic in _STATISTICS]
    return markdown(["engine", "pass", "accept invalid", "compared", *steps, "first mask p50"], rows)


def _times(runs: list[Replay]) -> list[float]:
    steps = summarise([step for run in runs for instance in run.steps for step in instance])
    return [*[steps[statistic] for statistic in _STATISTICS], median([run.first_mask for run in runs])]


def long_file(record: Record, source: Path, vocabulary: Vocabulary, encoding: tiktoken.Encoding) -> str:
    """The steps of the first and the last tenth of a source file's first 2,000 lines."""
    lines = source.read_text(encoding="utf-8").splitlines(keepends=True)[:2000]
    matcher, row = Matcher(parser_of(record), vocabulary), np.zeros((len(vocabulary) + 31) // 32, np.int32)
    steps = []
    for token in encoding.encode("".join(lines)):
        began = perf_counter_ns()
        matcher.fill_bitmask(row)
        matcher.advance(token)
        steps.append(perf_counter_ns() - began)
    tenth = len(steps) // 10
    parts = {
        "first tenth": steps[:tenth],
        "second tenth": steps[tenth : 2 * tenth],
        "last tenth": steps[-tenth:],
    }
    rows = [
        [name, *[duration(summarise(part)[each]) for each in _STATISTICS]] for name, part in parts.items()
    ]
    return markdown([f"{len(lines)} lines, {len(steps)} steps", *_STATISTICS], rows)


def walks(record: Record, vocabulary: Vocabulary, count: int, budget: int) -> str:
    """Uniformly random tokens under a budget. Lark judges its own grammars, and XGrammar GBNF."""
    try:
        parser = parser_of(record)
    except Error:
        return "refused"
    names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}
    faults, texts = [], []
    for seed in range(count):
        chance, tokens = random.Random(seed), []
        try:
            matcher = Matcher(parser, vocabulary, max_tokens=budget)
        except BudgetError as error:
            matcher = Matcher(parser, vocabulary, max_tokens=error.needed + budget)
        try:
            while allowed := [t for t in matcher.allowed_tokens() if t not in vocabulary.eos_token_ids]:
                tokens.append(chance.choice(allowed))
                matcher.advance(tokens[-1])
        except Error as error:
            faults.append(str(error))
        else:
            texts.append(b"".join([vocabulary.pieces[token] or names[token] for token in tokens]).decode())
    judge = _judge(record)
    faults += [f"invalid: {text!r}" for text in texts if judge and not judge(text)]
    return f"{len(texts)} of {count} finish, {'judged' if judge else 'not judged'}; {faults or 'no fault'}"


def _judge(record: Record) -> Any:
    if record["syntax"] == "gbnf":  # XGrammar has no lexer, so it reads GBNF exactly.
        try:
            grammar = import_module("xgrammar").Grammar.from_ebnf(
                record["grammar"], root_rule_name=record["start"]
            )
        except RuntimeError:
            return None
        return partial(import_module("xgrammar.testing")._is_grammar_accept_string, grammar)
    if record["dialect"] != "lark":
        return None
    indenter = _indenter(record)
    oracle = lark.Lark(
        record["grammar"], start=record["start"], postlex=indenter, parser="lalr" if indenter else "earley"
    )

    def parses(text: str) -> bool:
        try:
            oracle.parse(text)
        except lark.LarkError:
            return False
        return True

    return parses


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    options.add_argument("grammars", type=Path)
    options.add_argument("vocabularies", type=Path)
    options.add_argument("--engines", nargs="*", choices=ENGINES, default=list(ENGINES))
    options.add_argument("--only", default="", metavar="PATTERN", help="the grammars whose name this matches")
    options.add_argument("--timeout", type=float, default=10, help="seconds for one grammar")
    options.add_argument("--results", type=Path, help="a file of results; what it has is not run again")
    options.add_argument("--long-file", type=Path, help="instead, time this source under the first grammar")
    options.add_argument("--walks", type=int, help="instead, take so many random walks through each grammar")
    arguments = options.parse_args()

    records = [json.loads(line) for line in arguments.grammars.read_text(encoding="utf-8").splitlines()]
    special_tokens = _special_tokens(records)
    records = [record for record in records if re.search(arguments.only, record["name"])]
    table, encoding = llama3.load(arguments.vocabularies)
    if arguments.long_file or arguments.walks:
        vocabulary = vocabulary_of(table, special_tokens)
        if arguments.long_file:
            print(long_file(records[0], arguments.long_file, vocabulary, encoding))
        for record in records if arguments.walks else ():
            print(f"{record['name']}: {walks(record, vocabulary, arguments.walks, budget=24)}", flush=True)
        return

    kept = arguments.results
    saved = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for name in arguments.engines:
        cases = [case_of(record, encoding) for record in records if record["name"] not in saved.get(name, {})]
        for run in replay_all(
            partial(_replayer, name, table, special_tokens), cases, timeout=arguments.timeout
        ):
            saved.setdefault(name, {})[run.name] = asdict(run)
            if kept:
                kept.write_text(json.dumps(saved))
            if name == OURS and run.outcome != PASS:
                print(f"{run.name}: {run.outcome}: {run.detail}")
    if OURS in saved:
        print(comparison({name: [Replay(**run) for run in own.values()] for name, own in saved.items()}))


if __name__ == "__main__":
    main()
