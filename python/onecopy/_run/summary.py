"""The few lines that a run ends with."""

import collections

from onecopy._run.ledger import Event

REPLACED, LEFT_ALONE, RESTART, RECYCLE, NOT_REPRODUCIBLE = (
    "replaced",
    "left alone",
    "restart",
    "recycle",
    "not reproducible",
)
_MAX_LISTED = 5


def _some(texts: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    hidden = len(distinct) - _MAX_LISTED
    return distinct[:_MAX_LISTED] + ([f"{hidden} more"] if hidden > 0 else [])


def lines_of(events: list[Event]) -> list[str]:
    texts = collections.defaultdict(list)
    for kind, *parts in events:
        texts[kind].append(", because ".join(parts))
    restarts, recycles = len(texts[RESTART]), len(texts[RECYCLE])
    lines = [f"replaced: {', '.join(_some(texts[REPLACED])) or 'nothing'}"]
    lines += [f"left alone: {text}" for text in _some(texts[LEFT_ALONE])]
    lines.append(f"worker restarts: {restarts} after a death, {recycles} to free memory")
    if texts[NOT_REPRODUCIBLE]:
        lines.append(f"reproducible: no, because {'; '.join(_some(texts[NOT_REPRODUCIBLE]))}")
    elif restarts or recycles:
        lines.append("reproducible: yes, as far as was checked: no replacement gave other data")
    else:
        lines.append("reproducible: as much as without onecopy")
    return ["onecopy summary", *(f"  {line}" for line in lines)]
