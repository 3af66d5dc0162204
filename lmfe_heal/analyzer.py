"""lm-format-enforcer's path to `FormatEnforcerAnalyzer`."""

from lmfe_heal.drop_in.analyzer import FormatEnforcerAnalyzer

__all__ = ["FormatEnforcerAnalyzer"]
