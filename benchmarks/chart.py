"""Draws the results that `steps.py --json` wrote: chart.py RESULTS PICTURE."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

BARS = {
    "core": ("Core Variables", "#1f5fa8"),
    "core-step": ("Replayed", "#2a9d6f"),
    "core-bf16": ("Autocast", "#6fa8dc"),
    "torch.compile": ("torch.compile", "#e08e45"),
    "torch.compile-bf16": ("torch.compile, autocast", "#a8551f"),
}

results = json.loads(Path(sys.argv[1]).read_text())
shown = {name: bar for name, bar in BARS.items() if any(name in r for r in results.values())}
figure, axes = plt.subplots(figsize=(8, 0.12 * len(shown) * len(results) + 1), layout="constrained")
height = 0.85 / len(shown)
for position, (contender, (label, colour)) in enumerate(shown.items()):
    rows = [
        (i, r["torch"]["seconds"] / r[contender]["seconds"]) for i, r in enumerate(results.values()) if contender in r
    ]
    ys, ratios = [i + (position - (len(shown) - 1) / 2) * height for i, _ in rows], [ratio for _, ratio in rows]
    bars = axes.barh(ys, [ratio - 1 for ratio in ratios], height, left=1, label=label, color=colour)
    axes.bar_label(bars, [f"{ratio:.2f}×" for ratio in ratios], padding=2, fontsize=7)
axes.axvline(1, color="black", linewidth=0.8)
axes.set_xscale("log", base=2)
axes.xaxis.set_major_formatter("{x:g}×")
axes.use_sticky_edges = False
axes.margins(x=0.1, y=0.01)
axes.set_xlabel("Speed relative to PyTorch eager (right is faster)")
axes.set_yticks(range(len(results)), [title.replace(", ", ",\n", 1) for title in results], fontsize=9)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=len(shown), frameon=False, fontsize=8)
figure.savefig(sys.argv[2], dpi=110)
