"""One reader for each kind of tokenizer. Each gives `Contents`, and imports its library only when called."""
