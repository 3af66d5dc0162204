"""Chat messages, the templates that render them, and what a model is told of its schema."""
