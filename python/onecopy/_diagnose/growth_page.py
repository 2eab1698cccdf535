"""The report of `onecopy top`: one page, with no script and nothing to fetch."""

from html import escape
from typing import Any

from onecopy._diagnose import growth_summary
from onecopy._diagnose.findings import Finding, in_order
from onecopy._diagnose.processes import Process, Tree, verdict
from onecopy._sizes import format_size
from onecopy._terminal import printable

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 860, 240, 80, 28
_COLOURS = {None: "#6b7785", "copies": "#d9822b", "leaks": "#c0392b"}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em; color: #222 }
svg { width: 100% } svg text { font-size: 12px; fill: #555 } code { overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% }
td, th { padding: 2px 8px; text-align: right; white-space: pre }
td:last-child, th:last-child { text-align: left; white-space: pre-wrap; overflow-wrap: anywhere }
tr { border-bottom: 1px solid #ddd } .error { color: #c0392b } .ended { color: #888 }
"""


def page_of(title: str, body: str) -> str:
    """Both are HTML."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style>{body}</html>\n"
    )


def chart(title: str, processes: list[Process], figure: str) -> str:
    samples = [sample for process in processes for sample in process.samples]
    end = max((sample.seconds for sample in samples), default=0) or 1
    top = 1.05 * max((getattr(sample, figure) for sample in samples), default=0) or 1

    def at(seconds: float, size: float) -> tuple[int, int]:
        x = _LEFT + (_WIDTH - _LEFT - _MARGIN) * seconds / end
        y = 10 + (_HEIGHT - 10 - _MARGIN) * (1 - size / top)
        return round(x), round(y)

    parts = []
    for step in range(5):
        seconds = end * step / 4
        x, y = at(seconds, top * step / 4)
        label = f"{seconds:.3g} s" if end < 600 else f"{seconds / 60:,.0f} min"
        parts += [
            f'<path d="M{_LEFT} {y}H{_WIDTH - _MARGIN}" stroke="#e4e4e4"/>',
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{format_size(top * step / 4)}</text>',
            f'<text x="{x}" y="{_HEIGHT - 8}" text-anchor="middle">{label}</text>',
        ]
    for process in processes:
        points = " ".join(
            "{},{}".format(*at(sample.seconds, getattr(sample, figure))) for sample in process.samples
        )
        colour = _COLOURS[verdict(process) if process.role != "total" else None]
        name = escape(printable(f"{process.role}, pid {process.pid}"))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2">'
            f"<title>{name}</title></polyline>"
        )
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    return f'<h2>{title}</h2><svg viewBox="{box}" role="img" aria-label="{title}">{"".join(parts)}</svg>'


def table_row(texts: list[str], tag: str = "td", style: str = "") -> str:
    cells = "".join(f"<{tag}>{escape(text[:200])}</{tag}>" for text in texts)
    return f'<tr class="{style}">{cells}</tr>'


def page(tree: Tree, facts: dict[str, Any], findings: list[Finding]) -> str:
    command = escape(printable(facts["processes"][0]["command"][:300])) if facts["processes"] else ""
    items = "".join(
        f'<li><b class="{f.severity}">{f.severity}:</b> {escape(f.message)}. {escape(f.fix)}</li>'
        for f in in_order(findings)
    )
    rows = "".join(
        table_row(growth_summary.cells(row), style="" if row["is_alive"] else "ended")
        for row in facts["processes"]
    )
    legend = ", ".join(
        f'<b style="color: {colour}">{kind or "steady"}</b>' for kind, colour in _COLOURS.items()
    )
    return page_of(
        f"Memory of {command}",
        "<h1>Memory over time</h1>"
        f"<p><code>{command}</code></p><p>{escape(growth_summary.outlook(facts))}</p>"
        f"<h2>Findings</h2><ul>{items or '<li>Nothing grew steadily.</li>'}</ul>"
        f"{chart('All processes (PSS)', [tree.total], 'proportional')}"
        f"{chart('Private memory of each', tree.processes(), 'private')}<p>{legend}</p>"
        "<h2>Processes, as last seen</h2>"
        f"<table>{table_row(growth_summary.HEADINGS, 'th')}{rows}</table>",
    )
