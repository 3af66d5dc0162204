"""One thin adapter per engine. Each imports its own engine, and nothing else does."""
