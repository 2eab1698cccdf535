"""Read-only containers over a store, JSON import, and what proxies have in common.

`edits` and `share` have front doors of their own, so that reading a store does not import NumPy.
"""

from onecopy._pickling import tag_loaded_classes
from onecopy._store.cached import cached
from onecopy._store.containers import SharedDict, SharedList, read_as_a_list_would
from onecopy._store.json_import import import_json_into, member_table, open_json, open_json_folder
from onecopy._store.plain import measure_plain, same_exactly
from onecopy._store.proxy import Proxy, Reduced, hook_made
from onecopy._store.values import pickled
from onecopy._store.writing import store_in_memory, store_of, writer_of

__all__ = [
    "Proxy",
    "Reduced",
    "SharedDict",
    "SharedList",
    "cached",
    "hook_made",
    "import_json_into",
    "measure_plain",
    "member_table",
    "open_json",
    "open_json_folder",
    "pickled",
    "read_as_a_list_would",
    "same_exactly",
    "store_in_memory",
    "store_of",
    "writer_of",
]

tag_loaded_classes()
