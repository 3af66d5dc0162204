"""lm-format-enforcer's `TokenEnforcer` and what goes with it, on top of our parsers and masks."""
