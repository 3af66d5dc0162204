"""lm-format-enforcer's path to its constants."""

from lmfe_heal.drop_in.consts import *  # noqa: F403
