"""`onecopy profile`: `probe` measures inside the job's processes, and the other modules make sense of that.

None is imported here, since every Python of the job imports `probe` as it starts.
"""

__all__ = ["advice", "comparison", "failures", "job", "page", "remedy", "screen", "summary"]
