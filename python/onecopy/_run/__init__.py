"""A run of `onecopy run`: its settings, its notices and its summary.

Every Python beneath a run imports this as it starts, so it stays empty.
Use `settings`, `notices` and `at_exit`.
"""
