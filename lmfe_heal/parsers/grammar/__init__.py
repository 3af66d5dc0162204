"""Context-free grammars: `reading` makes rules, `lexing` runs terminals, and the rest parses."""
