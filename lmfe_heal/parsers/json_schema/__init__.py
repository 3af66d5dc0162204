"""JSON Schema: `reading` makes constraints of a schema, `logic` reasons about them, `states` spell them."""
