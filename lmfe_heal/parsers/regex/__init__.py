"""Regular languages, from a pattern's text down to the byte automaton that writes them.

`syntax` reads a pattern into `nodes`. `lowering` gives those a dialect's meaning, as `pieces`.
`linking` makes of them a `language`, which `search` explores and `spelling` turns into bytes.
"""
