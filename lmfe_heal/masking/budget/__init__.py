"""Masks that leave room to finish the output. docs/token-budget.md says how."""

# Each parser's states register their endings as these are imported.
import lmfe_heal.parsers.json_schema.endings
import lmfe_heal.parsers.regex.endings  # noqa: F401
