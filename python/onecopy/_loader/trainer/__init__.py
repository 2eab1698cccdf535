"""How the trainer starts, supervises and replaces workers, for either kind of loader."""

from onecopy._loader.trainer.exit_causes import ExitCause
from onecopy._loader.trainer.group import POLL_SECONDS, WorkerGroup, identity_of
from onecopy._loader.trainer.journal import Journal
from onecopy._loader.trainer.reports import Reports, stream_problem
from onecopy._loader.trainer.stalls import EXIT_SECONDS
from onecopy._loader.trainer.supervisor import Supervisor, SupervisorOptions, WorkerSlot

__all__ = [
    "EXIT_SECONDS",
    "POLL_SECONDS",
    "ExitCause",
    "Journal",
    "Reports",
    "Supervisor",
    "SupervisorOptions",
    "WorkerGroup",
    "WorkerSlot",
    "identity_of",
    "stream_problem",
]
