"""Terminals as automata, and what the end of one asks of the text after it."""
