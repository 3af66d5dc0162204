"""`lmfe-heal serve`: OpenAI's protocol over an async wrapper. It needs the extra `serve`."""
