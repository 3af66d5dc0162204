"""The runs of a source that a string may be. docs/quotes.md explains the index."""
