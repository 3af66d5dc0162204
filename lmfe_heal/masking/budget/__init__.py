"""Masks that leave room to finish the output. docs/token-budget.md says how."""
