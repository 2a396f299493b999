"""The paper's figures 1 and 2."""

from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

from benchmarks.data import ROOT
from benchmarks.paper.experiments import FACE_SIZE, LOWER_LIP, PARTS, SHIFTS, Result, lip_responses
from benchmarks.paper.methods import TITLES
from facetrail.align.model import Model, load_model
from facetrail.model.face import box_around
from facetrail.video.photo import read_photo
from facetrail_training.evaluation.errors import FAILURE, known_mean

COLOURS = {"classical": "#0072b2", "gabor": "#009e73", "boosted": "#d55e00", "default": "#000000"}
PORTRAITS = ROOT / "sample_videos" / "portrait.jpg", Path(get_sample_data("grace_hopper.jpg", asfileobj=False))
SHOWN = 15  # pixels each way from the lower lip


def draw_responses(models: dict[str, Model], path: Path) -> None:
    """A row for each sample portrait. They have no labels, so the lip is where the shipped model puts it."""
    figure = Figure((12, 5), layout="constrained")
    rows = figure.subplots(len(PORTRAITS), len(models) + 1)
    for (*panels, photo), portrait in zip(rows, PORTRAITS, strict=True):
        image = read_photo(portrait, grey=True)
        points = load_model().detect(image)[0].points
        for axes, model in zip(panels, models.values(), strict=True):
            [surface], step = lip_responses(model, [(image, points)])
            half = len(surface) / 2 * step
            axes.imshow(surface, "viridis", extent=(-half, half, half, -half))
            axes.plot(0, 0, "r+", markersize=10)
            axes.set(xlim=(-SHOWN, SHOWN), ylim=(SHOWN, -SHOWN))
        (x, y), side = points[LOWER_LIP], box_around(points)[2]
        square = SHOWN * side / FACE_SIZE * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) + (x, y)
        photo.imshow(image, "gray", interpolation="bicubic")
        photo.plot(*square.T, "r-", x, y, "r+", linewidth=1)
        photo.set(xlim=(x - 0.6 * side, x + 0.6 * side), ylim=(y + 0.3 * side, y - 0.9 * side))
        photo.set_axis_off()
    for name, top, bottom in zip(models, rows[0], rows[-1], strict=False):
        top.set_title(TITLES[name])
        bottom.set_xlabel("pixels from the lip")
    figure.savefig(path, dpi=90)


def draw_errors(results: dict[str, Result], path: Path) -> None:
    figure = Figure((11, 7), layout="constrained")
    axes = figure.subplot_mosaic("ac;bb")
    edges = np.arange(0, FAILURE + 2.1, 0.5)
    for name, result in results.items():
        style = {"color": COLOURS[name], "label": TITLES[name], "marker": ".", "markersize": 5}
        counts = np.histogram(result.errors.clip(max=edges[-1]), edges)[0]
        axes["a"].plot(edges[:-1] + 0.25, 100 * counts / counts.sum(), **style)
        axes["b"].plot(known_mean(result.point_errors, axis=0), **style)
        axes["c"].plot(SHIFTS, result.shifted_errors.mean(axis=0), **style)
    axes["a"].set(
        title="(a) Distribution of errors", xlabel="error; the last bin holds all larger ones", ylabel="% of faces"
    )
    axes["b"].set(title="(b) Error by point", ylabel="mean error", xlim=(-1, 87))
    axes["b"].set_xticks([np.mean(points) for points in PARTS.values()], list(PARTS))
    for points in list(PARTS.values())[1:]:
        axes["b"].axvline(points[0] - 0.5, color="0.8", zorder=0)
    axes["c"].set(
        title="(c) Error from a displaced start", xlabel="pixels, at 87 between the eyes", ylabel="mean error"
    )
    for panel in axes.values():
        panel.set_ylim(bottom=0)
    axes["a"].legend(frameon=False)
    figure.savefig(path, dpi=90)
