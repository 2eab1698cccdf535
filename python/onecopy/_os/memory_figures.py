"""The forms in which every system tells of its memory."""

from dataclasses import dataclass
from typing import NamedTuple

from onecopy._sizes import format_size


class OwnMemory(NamedTuple):
    resident: int
    anonymous: int  # the resident part that no file backs
    peak: int


class ProcessMemory(NamedTuple):
    private: int
    proportional: int  # each page divided by the number of processes that have it
    shared: int
    anonymous: int  # whoever else has the same pages
    charged: int  # this process's part of what the kernel cannot take back


@dataclass(frozen=True)
class Budget:
    owner: str
    limit: int
    used: int  # without the page cache, which the kernel can take back
    kills_group: bool = False  # at the limit the kernel kills every process of the cgroup, and not just one

    @property
    def left(self) -> int:
        return max(0, self.limit - self.used)

    def __str__(self) -> str:
        return f"{self.owner} limit is {format_size(self.limit)}, and {format_size(self.used)} is in use now"


class Space(NamedTuple):
    total: int
    free: int
