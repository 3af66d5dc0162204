"""The engine that every parser runs on: a lexer state over a stack of frames.

`protocol` says what a parser supplies. `dfa` and `words` are the usual lexer states, `state` runs them, and
`tables` keeps what they have answered. docs/architecture.md follows a token through them.
"""
