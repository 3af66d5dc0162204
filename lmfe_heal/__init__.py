"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""
