"""Reads records one at a time. One that can't be read keeps its place, with the reason."""
