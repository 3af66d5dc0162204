"""A tiny parser written on the engine's protocol, against a pattern of the same language.

`.ci/sanitize` runs this too.
"""

import gc
import itertools
import random
import weakref

import pytest
import regex

from lmfe_heal import Matcher, SequenceParser, StringParser, TokenError, Vocabulary
from lmfe_heal.kernel import engine_twin
from lmfe_heal.masking.matcher import step_of
from lmfe_heal.masking.store import ids_in
from lmfe_heal.parsers.engine.dfa import ANY_BYTE, DfaState, byte_table
from lmfe_heal.parsers.engine.protocol import Frame, LexerState, ending
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.words import Words
from lmfe_heal.parsers.recognizer import Recognizer
from tests.support.caches import empty_all

LIST = rb"(?P<list>\((?:1+-*|a+(?:ab|a-)|(?&list))*\))"
PIECES = [bytes(piece) for size in range(1, 5) for piece in itertools.product(b"()1-ab", repeat=size)]
VOCABULARY = Vocabulary([*PIECES, None], eos_token_ids=[len(PIECES)])


class Terminal(DfaState):
    """`loop` leads back to it, and the keys of `moves` to other states."""

    def __init__(self, label=None, *, loop=b"", moves=(), followers=b""):
        super().__init__()
        self.label, self._moves = label, dict(moves) | {byte: self for byte in loop}
        self.is_final = not self._moves
        self.followers = ANY_BYTE if self.is_final else byte_table(followers) if followers else None
        self.may_end_anywhere = any(byte in self._moves for byte in followers)

    def expand(self):
        return bytes(range(256)), tuple(map(self._moves.get, range(256)))


NUMBER = Terminal("number", loop=b"1", followers=b"-a()")
NAME = Terminal("name", loop=b"a", followers=b"a")
ITEM = Terminal(moves=zip(b"1a()", [NUMBER, NAME, Terminal("open"), Terminal("close")], strict=True))
DASHES = Terminal(True, loop=b"-", followers=b"1a()")


class List(Frame):
    def after(self, label):
        return {
            "number": (DASHES, (self,)),
            "name": [(Words((b"ab",)), (self,)), (Words((b"a-",)), (self,))],
            "open": (ITEM, (self, self)),
            "close": ending(True),
            True: (ITEM, (self,)),
        }[label]


class Lists(Recognizer):
    def first_state(self):
        return State.after((Words((b"(",)), (List(),)))


def after(text, parser=None):
    matcher = Matcher(parser or Lists(), VOCABULARY)
    for byte in text:
        matcher.advance(PIECES.index(bytes([byte])))
    return matcher


def allowed_pieces(matcher):
    return {VOCABULARY.pieces[token] for token in matcher.allowed_tokens()}


def expected_pieces(text, pattern=LIST):
    begins = regex.compile(pattern).fullmatch
    return {piece for piece in PIECES if begins(text + piece, partial=True)} | (
        {None} if begins(text) else set()
    )


def test_each_label_of_one_lexer_leads_to_its_own_continuation():
    allowed = allowed_pieces(after(b"("))
    assert {b"1-", b"aab", b"())", b")"} <= allowed
    assert not {b"a-", b"1ab", b"(-", b"))"} & allowed


def test_a_lexeme_may_end_before_the_first_byte_of_a_token():
    assert step_of(after(b"(1-")).state.lexer is DASHES
    assert allowed_pieces(after(b"(1-")) == expected_pieces(b"(1-") > {b"-", b")", b"(1", b"a"}


def test_only_its_followers_end_a_lexeme():
    class Picky(Lists):
        def first_state(self):
            return State.after((Terminal(True, loop=b"-", followers=b"1"), (List(),)))

    allowed = allowed_pieces(after(b"", Picky()))
    assert {b"1", b"-1)"} <= allowed and not {b")", b"-)", b"a"} & allowed
    with pytest.raises(TokenError):
        after(b"-)", Picky())


def test_a_terminal_that_may_end_or_go_on_keeps_every_reading_until_the_text_decides():
    counts = [len(step_of(after(text)).state.readings()) for text in (b"(a", b"(aa", b"(aaaaaa", b"(aaab")]
    assert counts == [1, 3, 3, 1]
    assert allowed_pieces(after(b"(aa")) == expected_pieces(b"(aa") > {b"a", b"b", b"-", b"ab)"}


def random_steps(parser, chance):
    """Each text of a walk, with its matcher."""
    matcher, text = Matcher(parser, VOCABULARY), b""
    for _ in range(12):
        yield text, matcher
        if matcher.can_end():
            return
        token = chance.choice(matcher.allowed_tokens())
        matcher.advance(token)
        text += PIECES[token]


@pytest.mark.parametrize("seed", range(8))
def test_masks_are_exact_whatever_is_cached(seed):
    chance, parser = random.Random(seed), Lists()
    for text, matcher in itertools.chain(random_steps(parser, chance), random_steps(parser, chance)):
        if chance.random() < 0.1:
            empty_all()
        assert allowed_pieces(matcher) == expected_pieces(text), text


@pytest.mark.parametrize("seed", range(2))
def test_it_runs_inside_a_combinator(seed):
    parser = SequenceParser([StringParser("b"), Lists(), StringParser("-b")])
    for text, matcher in random_steps(parser, random.Random(seed)):
        assert allowed_pieces(matcher) == expected_pieces(text, b"b" + LIST + b"-b"), text


def test_a_dropped_parser_is_freed_without_the_collector():
    gc.disable()
    try:
        parser = Lists()
        assert allowed_pieces(after(b"((1-aa", parser))
        tables = weakref.ref(parser.tables)
        del parser
        assert tables() is None
    finally:
        gc.enable()


@pytest.fixture
def native():
    return pytest.importorskip("lmfe_heal.kernel._native")


def comparable(result):
    """`Words` that have been read into are equal by position only."""
    return result.identity() if isinstance(result, State) else result


@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_and_its_twin_agree(seed, native):
    chance, kinds = random.Random(seed), set()
    for _, matcher in random_steps(Lists(), chance):
        state, masks = step_of(matcher).state, step_of(matcher).masks
        kernels = chance.sample([native, engine_twin], 2)  # The first finds the tables empty.
        first, second = (ids_in(kernel.allowed(masks, state), masks.store.words) for kernel in kernels)
        assert first.tolist() == second.tolist()
        for token in range(-1, len(VOCABULARY) + 1):
            first, second = (kernel.advance(masks, state, token) for kernel in kernels)
            assert comparable(first) == comparable(second), token
            kinds.add(type(first))
    assert kinds == {State, bool, type(None)}


class Answering(LexerState, Frame):
    """A lexer state and a frame in one, whose n-th answer is wrong."""

    def __init__(self, answers):
        self._answers = answers

    def _answer(self, right):
        wrong = next(self._answers, None)
        if isinstance(wrong, type):
            raise wrong
        return right if wrong is None else wrong

    def read(self, data):
        return self._answer((True, data[1:]) if data else self)

    def after(self, label):
        return self._answer((Answering(self._answers), (Answering(self._answers),)))

    known_row = known_moves = property(lambda self: self._answer(None))
    is_final = property(lambda self: self._answer(False))


@pytest.mark.parametrize(
    "wrong",
    [KeyboardInterrupt, True, (), (1, 2), (1, b"too long"), (b"", ()), (bytes(256), ()), (None, (1,))],
)
def test_a_parser_that_fails_at_any_point_is_refused_and_leaks_nothing(wrong, native):
    failures = 0
    for count in range(20):
        answers = iter([None] * count + [wrong])
        try:
            native.feed(Lists().tables, State.after((Answering(answers), (Answering(answers),))), b"abc")
        except (KeyboardInterrupt, TypeError, ValueError, IndexError, AttributeError):
            failures += 1
    gc.collect()
    assert failures and not any(type(kept) is Answering for kept in gc.get_objects())
