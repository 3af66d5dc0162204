"""Parsers made of other parsers.

A combined parser is a tree of `nodes` over `leaves`. It unfolds on demand into `places`, its frames.
`reading` goes over a text that is already written, to find which leaf wrote what.
"""
