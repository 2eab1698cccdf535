"""The spawn payload: the trainer writes a job once, and workers that cannot inherit it load it."""

from onecopy._loader.spawn.main_module import refuse_while_importing_main
from onecopy._loader.spawn.payload import SpawnPayload, load_payload, write_payload

__all__ = ["SpawnPayload", "load_payload", "refuse_while_importing_main", "write_payload"]
