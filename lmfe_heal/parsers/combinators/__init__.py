"""Parsers made of other parsers.

A combined parser is a tree of `nodes` over `leaves`. It unfolds on demand into `places`, each of which knows
all that follows it. Its state is a `choice` of the `threads` that are alive in leaves. `reading` goes over
a text that is already written, to find which leaf wrote what.
"""
