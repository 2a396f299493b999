"""Draws scheme.svg from the shipped model's mean shape: python docs/images/scheme.py"""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import facetrail
from facetrail.video.drawing import part_colours

model = facetrail.load_model()
scheme, points = model.scheme, model.shape.mean
figure = Figure(figsize=(10, 9.4), facecolor="white")
axes = figure.add_axes((0, 0, 1, 1), aspect="equal", frame_on=False, xticks=[], yticks=[])
axes.invert_yaxis()
axes.margins(0.04)

for name, colour in part_colours(scheme).items():
    axes.plot(*points[list(scheme.curves[name])].T, color=np.divide(colour, 300), linewidth=2)
for number, (x, y) in enumerate(points):
    rigid, anchor = number in scheme.head.rigid, number in scheme.anchors
    circle = {
        "boxstyle": "circle,pad=0.2",
        "facecolor": "#ffe9a8" if rigid else "white",
        "linewidth": 2.2 if anchor else 0.6,
    }
    axes.text(x, y, f"{number:^2}", ha="center", va="center", fontsize=8.5, bbox=circle)
for x, side in (points[:, 0].min(), "right"), (points[:, 0].max(), "left"):
    axes.text(x, points[:, 1].max(), f"the person's {side}", ha="left" if side == "right" else "right", fontsize=12)

with rc_context({"svg.fonttype": "path", "svg.hashsalt": "facetrail"}):
    figure.savefig(Path(__file__).with_suffix(".svg"), metadata={"Date": None})
