"""How the trainer starts workers and notices their end, for either kind of loader."""

from onecopy._loader.trainer.exit_causes import ExitCause, ExitClassifier, charge_retry, recycling_notice
from onecopy._loader.trainer.group import POLL_SECONDS, WorkerGroup, identity_of
from onecopy._loader.trainer.stalls import EXIT_SECONDS, StallWatch
from onecopy._loader.trainer.warnings import warn_once
from onecopy._loader.trainer.worker_link import WorkerLink

__all__ = [
    "EXIT_SECONDS",
    "POLL_SECONDS",
    "ExitCause",
    "ExitClassifier",
    "StallWatch",
    "WorkerGroup",
    "WorkerLink",
    "charge_retry",
    "identity_of",
    "recycling_notice",
    "warn_once",
]
