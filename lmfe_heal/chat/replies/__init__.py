"""A chat model's reply: reasoning, text and tool calls, in a format that is read from its template."""
