"""The record cache: a framework's records, built by one process for each machine and reused by later runs."""

from onecopy._integrations.record_cache.entries import (
    BuildSpec,
    BuiltRecords,
    CachedRecords,
    cached_records,
    report_uncached,
)
from onecopy._integrations.record_cache.provenance import has_only_code_of

__all__ = [
    "BuildSpec",
    "BuiltRecords",
    "CachedRecords",
    "cached_records",
    "has_only_code_of",
    "report_uncached",
]
