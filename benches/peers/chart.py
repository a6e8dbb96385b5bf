"""Draws the README's chart from `compare.py`'s JSON: `python chart.py RESULTS.json OUT.svg`."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

BAR = 0.38
COLOURS = ["#1f5f8b", "#8fbcd9"]


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "wengert", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 2.8), layout="constrained")
    for i, (threads, rows) in enumerate(results.items()):
        places = [place + (i - (len(results) - 1) / 2) * BAR for place in range(len(rows))]
        speed_ups = [row["wengert"]["speed_up"] for row in rows.values()]
        label = f"{threads} thread{'' if threads == '1' else 's'}"
        bars = axes.bar(places, speed_ups, BAR, label=label, color=COLOURS[i % len(COLOURS)])
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
        axes.set_xticks(range(len(rows)), list(rows))
    axes.axhline(1, color="#c0392b", linewidth=1, label="the fastest peer")
    axes.set_ylabel("times as fast")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=3, loc="upper right")
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
