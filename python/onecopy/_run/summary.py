"""The few lines that a run ends with."""

import collections

from onecopy._run.event_log import Event

REPLACED = "replaced"
LEFT_ALONE = "left alone"
RESTART = "restart"
RECYCLE = "recycle"
NOT_REPRODUCIBLE = "not reproducible"
NOT_CHECKED = "not checked"
FAST = "fast"
SHOWN = "shown"  # a summary that was printed
_MAX_LISTED = 8


def _abridged(texts: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    hidden = len(distinct) - _MAX_LISTED
    return [*distinct[:_MAX_LISTED], f"{hidden} more"] if hidden > 0 else distinct


def lines_of(events: list[Event]) -> list[str]:
    """Empty if no hook did anything."""
    if not events:
        return []
    texts = collections.defaultdict(list)
    for kind, *parts in events:
        texts[kind].append(", because ".join(parts))
    restarts, recycles = len(texts[RESTART]), len(texts[RECYCLE])
    lines = [f"replaced: {', '.join(_abridged(texts[REPLACED])) or 'nothing'}"]
    lines += [f"left alone: {text}" for text in _abridged(texts[LEFT_ALONE])]
    lines.append(f"worker restarts: {restarts} after a death, {recycles} to free memory")
    if texts[NOT_REPRODUCIBLE]:
        lines.append(f"reproducible: no, because {'; '.join(_abridged(texts[NOT_REPRODUCIBLE]))}")
    elif texts[NOT_CHECKED]:
        lines.append(f"reproducible: not known, because {'; '.join(_abridged(texts[NOT_CHECKED]))}")
    elif restarts or recycles:
        lines.append(
            "reproducible: yes, unless the dataset or its transforms kept state of their own in a worker"
        )
    elif texts[FAST]:
        lines.append(
            "reproducible: among runs with --fast, whose random numbers are not those of a plain run"
        )
    else:
        lines.append("reproducible: yes, if a plain run is")
    return ["onecopy summary", *(f"  {line}" for line in lines)]
