"""Judges a table by trying it: the framework and the native threads make samples from the same draws."""

from onecopy._fast.trial.child import in_child
from onecopy._fast.trial.fingerprint import digest_of, installation, settings_of
from onecopy._fast.trial.verdicts import require_alike
from onecopy._fast.trial.watch import CodeWatch

__all__ = [
    "CodeWatch",
    "digest_of",
    "in_child",
    "installation",
    "require_alike",
    "settings_of",
]
