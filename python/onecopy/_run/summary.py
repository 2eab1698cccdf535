"""The few lines that a run ends with."""

import collections

from onecopy._run.event_log import Event

REPLACED = "replaced"
LEFT_ALONE = "left alone"
RESTART = "restart"
RECYCLE = "recycle"
NOT_REPRODUCIBLE = "not reproducible"
NOT_CHECKED = "not checked"
FAST = "fast"  # a table has drawn random numbers
TABLE = "table"
RECORDED_LOADER = "recorded loader"
RECORDED = "recorded"  # a process has recorded some operation
FORCED = "forced"
AWAITS_GPU = "awaits a GPU"  # a loader could render on one
ON_GPU = "on the GPU"
ON_CPU = "on the CPU"
GPU_DECODING = "GPU decoding"  # nvJPEG has decoded some image
SHOWN = "shown"  # a summary that was printed
_MAX_LISTED = 8
_MAX_FORCING_CALLS = 3


def _abridged(texts: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    hidden = len(distinct) - _MAX_LISTED
    return [*distinct[:_MAX_LISTED], f"{hidden} more"] if hidden > 0 else distinct


def _of_fast(events: list[Event], texts: dict[str, list[str]]) -> list[str]:
    lines = []
    if loaders := ", ".join(_abridged(texts[RECORDED_LOADER])):
        lines.append(
            f"recorded: {loaders}"
            if texts[RECORDED]
            else f"recorded: nothing, since no image of {loaders} could be"
        )
    forced = collections.Counter[str]()
    for _, call, count in (event for event in events if event[0] == FORCED):
        forced[call] += int(count)
    if forced:
        shares = (
            f"{call} ({count / forced.total():.0%})" for call, count in forced.most_common(_MAX_FORCING_CALLS)
        )
        lines.append(f"real pixels were most often forced by: {', '.join(shares)}")
    if texts[TABLE]:
        lines.append("same batches as a plain run: no, since a table made some. With --exact none does")
    elif loaders:
        lines.append(
            "same batches as a plain run: yes"
            if not texts[NOT_REPRODUCIBLE] + texts[NOT_CHECKED]
            else "same batches as a plain run: as far as it is reproducible"
        )
    return lines


def _of_gpu(texts: dict[str, list[str]]) -> list[str]:
    lines = _abridged(texts[ON_CPU])
    if texts[ON_GPU]:
        lines.insert(0, f"rendered on the GPU: {', '.join(_abridged(texts[ON_GPU]))}")
    elif lines:
        lines.insert(0, "rendered on the GPU: nothing")
    elif texts[AWAITS_GPU]:
        lines.append("rendered on the GPU: nothing, since the program had no tensor on one in time")
    if texts[GPU_DECODING]:
        lines.append(
            "decoded on the GPU: some images. Their pixels may differ by one, which later steps magnify"
        )
    return lines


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
    lines += _of_fast(events, texts) + _of_gpu(texts)
    lines.append(f"worker restarts: {restarts} after a death, {recycles} to free memory")
    if texts[NOT_REPRODUCIBLE]:
        lines.append(f"reproducible: no, because {'; '.join(_abridged(texts[NOT_REPRODUCIBLE]))}")
    elif texts[NOT_CHECKED]:
        lines.append(f"reproducible: not known, because {'; '.join(_abridged(texts[NOT_CHECKED]))}")
    elif texts[GPU_DECODING]:
        lines.append("reproducible: not to the bit, because timing decides which images the GPU decodes")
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
