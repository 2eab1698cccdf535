"""What a loader or a pipeline does with a state from which it cannot finish the epoch exactly."""

import os

from onecopy._errors import InputError, checked_choice, warn

VARIABLE = "ONECOPY_ON_RESUME_MISMATCH"
_CHOICES = ("raise", "restart")


def checked_on_resume_mismatch(option: str | None) -> str | None:
    """Returns the option if it is valid. None leaves the choice to the variable."""
    return None if option is None else checked_choice("on_resume_mismatch", option, *_CHOICES)


def is_restart_allowed(option: str | None) -> bool:
    """Returns whether the option, or else the variable, lets an interrupted epoch start anew."""
    return (option or checked_choice(VARIABLE, os.environ.get(VARIABLE) or "raise", *_CHOICES)) == "restart"


def allow_restart_or_raise(problem: str, option: str | None) -> None:
    """Raises `problem`, unless the user chose to start the epoch anew, which the caller must then do.

    `problem` is one or more whole sentences: what differs, with both values, and how to make it the same.
    """
    if not is_restart_allowed(option):
        raise InputError(
            f"cannot resume in mid-epoch without missing or repeating samples: {problem} To start that "
            f'epoch anew instead, pass on_resume_mismatch="restart", or set {VARIABLE}=restart.'
        )
    warn(f"the interrupted epoch starts anew: {problem}")
