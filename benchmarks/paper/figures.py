"""The paper's figures, and the numbers in them."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper.experiments import SHIFTS
from benchmarks.paper.methods import TITLES
from facetrail_training.evaluation.errors import FAILURE, failure_rate, known_mean

COLOURS = {"classical": "#0072b2", "gabor": "#009e73", "boosted": "#d55e00", "default": "#000000"}
PARTS = {
    "jaw": range(17),
    "brows": range(17, 27),
    "nose": range(27, 36),
    "eyes": range(36, 48),
    "mouth": range(48, 68),
    "added": range(68, 87),
}

Results = dict[str, dict[str, np.ndarray]]


def peak_distances(result: dict[str, np.ndarray]) -> np.ndarray:
    """For each face, the pixels from the label to the highest response."""
    surfaces = result["surfaces"]
    side = surfaces.shape[1]
    peaks = np.array(np.divmod(surfaces.reshape(len(surfaces), -1).argmax(axis=1), side))
    return np.hypot(*(peaks - side // 2)) * result["surface_step"]


def draw_responses(results: Results, path: Path) -> None:
    figure = Figure((11, 3.1), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
    for axes, (name, result) in zip(panels, results.items(), strict=True):
        surfaces = result["surfaces"].astype(float)
        spread = surfaces.std(axis=(1, 2), keepdims=True)
        mean = ((surfaces - surfaces.mean(axis=(1, 2), keepdims=True)) / spread).mean(axis=0)
        half = len(mean) / 2 * result["surface_step"]
        shown = axes.imshow(mean, "viridis", extent=(-half, half, half, -half), vmin=-1.5, vmax=3.5)
        axes.set(title=TITLES[name], xlabel="pixels from the label", xlim=(-15, 15), ylim=(15, -15))
    figure.colorbar(shown, ax=panels, label="mean standardised response", shrink=0.8)
    figure.savefig(path, dpi=90)


def draw_errors(results: Results, path: Path) -> None:
    figure = Figure((11, 7), layout="constrained")
    axes = figure.subplot_mosaic("ac;bb")
    edges = np.arange(0, FAILURE + 2.1, 0.5)
    for name, result in results.items():
        style = {"color": COLOURS[name], "label": TITLES[name], "marker": ".", "markersize": 5}
        counts = np.histogram(result["errors"].clip(max=edges[-1]), edges)[0]
        axes["a"].plot(edges[:-1] + 0.25, 100 * counts / counts.sum(), **style)
        axes["b"].plot(known_mean(result["point_errors"], axis=0), **style)
        axes["c"].plot(SHIFTS, result["shifted_errors"].mean(axis=0), **style)
    axes["a"].set(title="(a) Distribution of errors", xlabel="error", ylabel="% of faces")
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


def print_tables(results: Results) -> None:
    def table(title: str, columns: list[str], rows: dict[str, list[float]]) -> None:
        print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
        for name, values in rows.items():
            print(f"| {TITLES.get(name, name)} | {' | '.join(f'{value:.2f}' for value in values)} |")

    def accuracy(errors: np.ndarray) -> list[float]:
        return [errors.mean(), np.median(errors), 100 * failure_rate(errors)]

    def by_part(result: dict[str, np.ndarray]) -> list[float]:
        return [np.nanmean(result["point_errors"][:, points]) for points in PARTS.values()]

    peaks = {name: peak_distances(result) for name, result in results.items()}
    rows = {name: [np.median(distances), 100 * np.mean(distances <= 4)] for name, distances in peaks.items()}
    table("Peak at the lower lip", ["Median px from the label", "% within 4 px"], rows)
    rows = {"Start alone": accuracy(next(iter(results.values()))["start_errors"])}
    rows |= {name: accuracy(result["errors"]) for name, result in results.items()}
    table("From six anchors", ["Mean", "Median", f"% over {FAILURE:g}"], rows)
    table("By part", list(PARTS), {name: by_part(result) for name, result in results.items()})
    distances = np.unique(np.abs(SHIFTS))
    rows = {
        name: [result["shifted_errors"][:, np.abs(SHIFTS) == distance].mean() for distance in distances]
        for name, result in results.items()
    }
    table("Start displaced by", [f"{distance} px" for distance in distances], rows)
