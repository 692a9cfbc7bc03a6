"""Turns the results of a comparison into a Markdown page and an SVG chart."""

import html
import json
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

RESULTS = "benchmarks.json"
TABLE = "benchmarks.md"
CHART = "benchmarks.svg"


@dataclass(frozen=True)
class Outcome:
    """One goal of a row. A ratio above 1 is in cnn's favour."""

    title: str
    peer: str
    ours: str
    theirs: str
    ratio: float
    goal: float

    @property
    def met(self) -> bool:
        return self.ratio >= self.goal

    @property
    def shown_ratio(self) -> str:
        """Rounded down, so that a goal that was missed never looks reached."""
        return f"{math.floor(self.ratio * 100) / 100:.2f}×"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def megabytes(size: int | None) -> str:
    return f"{size / 1e6:,.0f} MB" if size else ""


def outcomes(row: dict[str, Any]) -> list[Outcome]:
    programs, result = row["programs"], []
    for goal in row["goals"]:
        if goal["memory"]:
            sizes = {name: program["memory"] for name, program in programs.items()}
            measured = [(sizes[name], name) for name in goal["peers"] if sizes[name]]
            if not measured:
                continue
            peer = min(measured)[1]
            title, ratio = f"{row['title']}: peak memory", sizes[peer] / sizes["cnn"]
            shown = megabytes(sizes["cnn"]), megabytes(sizes[peer])
        else:
            rates = {name: median(program["rates"]) for name, program in programs.items()}
            peer = max(goal["peers"], key=rates.__getitem__)
            title, ratio = row["title"], rates["cnn"] / rates[peer]
            shown = number(rates["cnn"]), number(rates[peer])
        result.append(Outcome(title, peer, *shown, ratio, goal["ratio"]))
    return result


def sentence(item: Outcome) -> str:
    verdict = "met" if item.met else "missed"
    figures = f"cnn {item.ours}, {item.peer} {item.theirs}"
    return f"{item.title}: {figures}: {item.shown_ratio} (goal {item.goal:g}×, {verdict})"


def table(heading: list[str], alignment: str, lines: list[list[str]]) -> str:
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heading, rule, *lines])


def details(row: dict[str, Any]) -> list[list[str]]:
    lines = []
    for name, program in row["programs"].items():
        rates, trials = program["rates"], program["trials"].items()
        failed = [f"; failed: {label}" for label, rate in trials if isinstance(rate, str)]
        lines.append(
            [
                row["title"] if name == "cnn" else "",
                name,
                program["setting"] + "".join(failed),
                number(median(rates)),
                f"{number(min(rates))} to {number(max(rates))}",
                megabytes(program["memory"]),
                megabytes(program["import_memory"]),
            ]
        )
    return lines


def page(results: dict[str, Any], summary: list[Outcome]) -> str:
    machine, measured = results["machine"], results["rows"].values()
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    dates = ", ".join(sorted({row["date"] for row in measured}))
    ratios = [
        [item.title, item.ours, item.peer, item.theirs, item.shown_ratio]
        + [f"{item.goal:g}×" + ("" if item.met else ", missed")]
        for item in summary
    ]
    every = [line for row in measured for line in details(row)]
    columns = ["work", "program", "setting", "median", "range", "peak memory", "after import"]
    parts = [
        "# Benchmarks",
        f"Written by `bench/run`; `bench/README.md` gives the method. Measured on {machine['cpu']} "
        f"with {machine['cores']} cores ({dates}), against {versions}.",
        f"![cnn against the best peer of each row]({CHART})",
        "Figures are the median in images a second, unless they are in MB. A ratio above 1 is in "
        "cnn's favour.",
        table(["work", "cnn", "best peer", "its figure", "ratio", "goal"], "lrlrrl", ratios),
        "## Every program",
        table(columns, "lllrrrr", every),
    ]
    return "\n\n".join(parts) + "\n"


def chart(summary: list[Outcome]) -> str:
    """A bar for each ratio, on a logarithmic axis that has the peer at 1."""
    width, left, right, top, pitch = 920, 345, 745, 44, 22
    powers = [math.log2(value) for item in summary for value in (item.ratio, item.goal)]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([2, *powers]))
    bottom = top + pitch * len(summary)

    def x(ratio: float) -> float:
        return round(left + (right - left) * (math.log2(ratio) - low) / (high - low), 1)

    def text(at: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def line(at: float, start: float, end: float, colour: str) -> str:
        return f'<path d="M{at} {start}V{end}" stroke="{colour}"/>'

    caption = "cnn against the best peer: right of 1× is better, and a black mark is the goal"
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    shapes.append(text(width / 2, 18, "middle", caption))
    for power in range(low, high + 1):
        shapes.append(line(x(2**power), top, bottom, "#ddd" if power else "#777"))
        shapes.append(text(x(2**power), top - 6, "middle", f"{2**power:g}×"))
    for index, item in enumerate(summary):
        y = top + pitch * index
        start, end = sorted([x(1), x(item.ratio)])
        colour = "#2a7ab9" if item.met else "#e08a2e"
        shapes += [
            text(left - 10, y + 15, "end", item.title),
            f'<path d="M{start} {y + 4}H{end}v14H{start}z" fill="{colour}"/>',
            line(x(item.goal), y + 1, y + pitch - 1, "black"),
            text(right + 10, y + 15, "start", f"{item.shown_ratio} {item.peer}"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def write(folder: Path, results: dict[str, Any]) -> None:
    summary = [item for row in results["rows"].values() for item in outcomes(row)]
    (folder / RESULTS).write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    (folder / TABLE).write_text(page(results, summary), encoding="utf-8")
    (folder / CHART).write_text(chart(summary), encoding="utf-8")
