"""Judges a table by trying it: the framework and the native threads make samples from the same draws."""

from onecopy._fast.trial.fingerprint import settings_of
from onecopy._fast.trial.verdicts import failure_text, require_alike

__all__ = ["failure_text", "require_alike", "settings_of"]
