"""The report of `onecopy profile`: one page, with no script and nothing to fetch."""

import shlex
from html import escape

from onecopy._diagnose.growth_page import chart, page_of, table_row
from onecopy._profile import screen
from onecopy._profile.advice import Cause
from onecopy._profile.failures import Failure
from onecopy._profile.records import Work
from onecopy._profile.remedy import Remedy
from onecopy._profile.summary import Summary
from onecopy._profile.trace import Trace
from onecopy._terminal import printable

_WIDTH, _LEFT, _RIGHT, _ROW = 860, 120, 28, 22
_MAX_ROWS = 40
_WAITING, _TRAINING, _LOADING = "#c0392b", "#3b7d4f", "#3a6ea5"

_Span = tuple[float, float]


def _merged(spans: list[_Span], smallest_gap: float) -> list[_Span]:
    """A long run has more steps than the page has pixels. What is joined keeps its total length."""
    merged: list[_Span] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][0] < smallest_gap:
            merged[-1] = merged[-1][0], merged[-1][1] + end - start
        else:
            merged.append((start, end))
    return merged


def _rows(trace: Trace, run: Summary) -> list[tuple[str, str, list[_Span]]]:
    """A name, a colour and the spans to draw in it."""
    rows = []
    for rank in run.ranks:
        waits = [(each.start, each.end) for each in trace.waits_of(rank.pid)]
        rows.append((f"rank {rank.rank}", _WAITING, waits))
    for pid, records in sorted(trace.records.items()):
        works = [each for each in records if isinstance(each, Work) and each.is_worker]
        if works:
            rows.append((f"worker {pid}", _LOADING, [(each.end - each.wall, each.end) for each in works]))
    return rows[:_MAX_ROWS]


def _timeline(trace: Trace, run: Summary) -> str:
    rows = _rows(trace, run)
    first, last = min(start for _, _, spans in rows for start, _ in spans), run.window[1]
    scale = (_WIDTH - _LEFT - _RIGHT) / (last - first)

    def bar(row: int, span: _Span, colour: str) -> str:
        x, width = _LEFT + scale * (span[0] - first), scale * (min(span[1], last) - span[0])
        return f'<rect x="{x:.2f}" y="{row * _ROW}" width="{width:.2f}" height="{_ROW - 6}" fill="{colour}"/>'

    parts = []
    for row, (name, colour, spans) in enumerate(rows):
        parts.append(f'<text x="{_LEFT - 8}" y="{row * _ROW + 12}" text-anchor="end">{name}</text>')
        parts.append(bar(row, (first, last), _TRAINING if colour == _WAITING else "#eee"))
        parts += [bar(row, span, colour) for span in _merged(spans, 2 / scale) if span[0] < last]
    height = len(rows) * _ROW + 16
    for step in range(5):
        seconds = (last - first) * step / 4
        label = f"{first + seconds - trace.started:.1f} s"
        parts.append(
            f'<text x="{_LEFT + scale * seconds:.0f}" y="{height - 3}" text-anchor="middle">{label}</text>'
        )
    colours = {"training": _TRAINING, "waiting for data": _WAITING, "loading": _LOADING}
    legend = ", ".join(f'<b style="color: {colour}">{name}</b>' for name, colour in colours.items())
    return (
        f'<h2>Timeline</h2><svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="Timeline">'
        f"{''.join(parts)}</svg><p>{legend}</p>"
    )


def page(
    trace: Trace, run: Summary, causes: list[Cause], remedy: Remedy | None, failure: Failure | None
) -> str:
    command = escape(printable(shlex.join(run.command)[:300]))
    advice = "".join(f"<li>{escape(printable(screen.advice_text(cause)))}</li>" for cause in causes)
    if remedy:
        to_run = f" <code>{escape(printable(remedy.command))}</code>" if remedy.command else ""
        advice += f"<li>{escape(printable(remedy.message))}{to_run}</li>"
    stages = table_row(["A sample", "Share", "Step"], "th") + "".join(
        table_row([screen.milliseconds(stage.seconds), f"{stage.share:.0%}", screen.label_of(stage)])
        for stage in screen.shown_stages(run)
    )
    ranks = "".join(table_row(screen.memory_cells(rank)) for rank in run.ranks)
    alarm = "<h1>{}</h1><p>{}</p>".format(*map(escape, screen.failure_texts(failure))) if failure else ""
    return page_of(
        f"Profile of {command}",
        f"{alarm}<h1>{screen.headline(run)}</h1>"
        f"<p><code>{command}</code></p><p>{escape(printable(screen.setting(run)))}</p>"
        f"<h2>What to do</h2><ul>{advice}</ul>{_timeline(trace, run)}"
        f"<h2>Where a sample's time goes</h2><table>{stages}</table>"
        f"{chart('Memory of all processes (PSS)', [trace.tree.total], 'proportional')}"
        f"<table>{table_row(screen.MEMORY_HEADINGS, 'th')}{ranks}</table>",
    )
