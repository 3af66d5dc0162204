"""From the text of a grammar, in Lark or GBNF, to rules and terminals."""
