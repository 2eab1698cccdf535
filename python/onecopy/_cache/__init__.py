"""Where stores live: keys, building once, eviction, and how stores are pickled."""

from onecopy._cache import entry_sets, eviction
from onecopy._cache.budgets import Budget, default_limit
from onecopy._cache.building import Watch, build_once
from onecopy._cache.file_reads import FileUse, watching_files
from onecopy._cache.folder import CacheFolder, cache_folder, read_json, write_json
from onecopy._cache.inputs import Inputs, digests_of, noting_files, noting_variables
from onecopy._cache.publishing import Write, publish
from onecopy._cache.scanning import Scan, ScannedFiles
from onecopy._cache.sources import Source, key_of, stamp_of
from onecopy._cache.store_file import StoreFile, open_cached, open_regular

__all__ = [
    "Budget",
    "CacheFolder",
    "FileUse",
    "Inputs",
    "Scan",
    "ScannedFiles",
    "Source",
    "StoreFile",
    "Watch",
    "Write",
    "build_once",
    "cache_folder",
    "default_limit",
    "digests_of",
    "entry_sets",
    "eviction",
    "key_of",
    "noting_files",
    "noting_variables",
    "open_cached",
    "open_regular",
    "publish",
    "read_json",
    "stamp_of",
    "watching_files",
    "write_json",
]
