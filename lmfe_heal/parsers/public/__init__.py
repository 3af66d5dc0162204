"""The parsers that users make. Each takes arguments and a config, and leaves the work to a recognizer."""
