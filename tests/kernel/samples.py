"""Random pieces and automata."""

from array import array

ALPHABET = b"ab\x00\xff"


def ints(*values):
    return array("i", values).tobytes()


def random_word(chance):
    return bytes(chance.choices(ALPHABET, k=chance.choice((0, 1, 2, 3, 5, 9, 80))))


def random_pieces(chance):
    return tuple(chance.choice((None, *[random_word(chance)] * 9)) for _ in range(chance.choice((0, 3, 400))))


class State:
    def __init__(self, chance):
        self.followers = chance.choice((None, bytes(chance.choices((0, 1), k=256))))
        self.counts = chance.random() < 0.5
        self.classes = bytes(chance.choices(range(4), k=256))

    def row(self):
        return self.classes, self.targets


def random_automaton(chance):
    states = [State(chance) for _ in range(chance.choice((1, 3, 30)))]
    for state in states:
        state.targets = [chance.choice(states) if chance.random() < 0.9 else None for _ in range(4)]
    return states[0]
