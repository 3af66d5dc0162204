"""From a schema as the user gave it to a graph of constraints."""
