"""Tracking on real clips: agreement with the reference tracks, jitter, expressions, absence and identity.

The references are model-labelled. Errors are in percent of the distance between the outer eye corners.
"""

import argparse
from collections import defaultdict

import numpy as np

import facetrail
from benchmarks.data import DATA, clip
from facetrail.model.scheme import face87
from facetrail.tracking.smoothing import smooth
from facetrail.video.reader import Video
from facetrail_training.evaluation.errors import face_errors

STEADY = [27, 28, 29, 30, 36, 39, 42, 45]  # the nose and the eye corners
NEAR = 8


def follow(path, model, max_faces=None, mirrored=False):
    """Each frame's time and raw faces."""
    tracker = facetrail.Tracker(model, max_faces, smooth=False)
    with Video(path) as video:
        return [(f.time, tracker.update(f.picture.luma()[:, :: -1 if mirrored else 1], f.time)) for f in video.frames()]


def smoothed(frames):
    return [(time, faces) for (time, _), faces in smooth(frames, lambda frame: frame[0], lambda frame: frame[1])]


def points_of(frames):
    return np.array([faces[0].points if faces else np.full((87, 2), np.nan) for _, faces in frames])


def reference_clips():
    return [clip(file.stem) for file in sorted((DATA / "references").iterdir())]


def reference(path):
    return np.load(DATA / "references" / f"{path.stem}.npz")["points"].astype(float)


def eye_span(points):
    return np.linalg.norm(points[:, 36] - points[:, 45], axis=1)


def errors(points, truth):
    """A frame without a face counts as infinitely wrong; one without a reference is left out."""
    found = face_errors(points, truth, face87())
    return np.nan_to_num(found[~np.isnan(truth[:, 0, 0])], nan=np.inf, posinf=np.inf)


def jitter(points):
    steps = np.linalg.norm(np.diff(points[:, STEADY], 2, axis=0), axis=2) / eye_span(points)[1:-1, None]
    return 100 * np.nanmedian(steps)


def expressions(points):
    across = (points[:, 45] - points[:, 36]) / eye_span(points)[:, None] ** 2
    height = points[..., 0] * across[:, 1:] - points[..., 1] * across[:, :1]

    def gap(upper, lower):
        return np.linalg.norm(points[:, upper] - points[:, lower], axis=2).mean(axis=1) / eye_span(points)

    return {
        "eyelids": gap([37, 38, 43, 44], [41, 40, 47, 46]),
        "inner lips": gap([61, 62, 63], [67, 66, 65]),
        "brows, left - right": height[:, 22:27].mean(axis=1) - height[:, 17:22].mean(axis=1),
        "lip corners, left - right": height[:, 54] - height[:, 48],
    }


def agreement(points, truth):
    """The correlation and the slope of each expression against the reference's."""
    both = ~np.isnan(points + truth)[:, 0, 0]
    ours, theirs = expressions(points[both]), expressions(truth[both])
    return {k: (np.corrcoef(ours[k], theirs[k])[0, 1], np.polyfit(theirs[k], ours[k], 1)[0]) for k in ours}


def lip_speed(points):
    """The 98th percentile, since the very highest is the raw fit's worst noise."""
    return np.nanpercentile(np.abs(np.diff(expressions(points)["inner lips"])), 98)


def spans(frames):
    """For each id, the runs of frames in which it is present."""
    runs = defaultdict(list)
    for index, (_, faces) in enumerate(frames):
        for face in faces:
            if runs[face.id] and runs[face.id][-1][1] == index - 1:
                runs[face.id][-1][1] = index
            else:
                runs[face.id].append([index, index])
    return dict(runs)


def report_references(model):
    print(f"{'':40}  within {NEAR}  median  last third  jitter: raw  smoothed  mirrored  lip speed kept")
    rows = []
    for path in reference_clips():
        frames, truth = follow(path, model, 1), reference(path)
        raw, points = points_of(frames), points_of(smoothed(frames))
        mirror = points_of(smoothed(follow(path, model, 1, mirrored=True)))[:, model.scheme.mirror]
        with Video(path) as video:
            mirror[..., 0] = next(video.frames()).picture.size[0] - 1 - mirror[..., 0]
        wrong = errors(points, truth)
        medians = np.median(wrong), np.median(wrong[-len(wrong) // 3 :])
        jitters = jitter(raw) / jitter(truth), jitter(points) / jitter(truth)
        kept = lip_speed(points) / lip_speed(raw)
        rows.append([100 * np.mean(wrong <= NEAR), *medians, *jitters, np.median(errors(mirror, points)), kept])
        print(f"{path.stem:40}", *(f"{value:9.2f}" for value in rows[-1]))
        if path.stem.startswith("extreme_expressions"):
            followed = agreement(points, truth)
    print(f"{'mean':40}", *(f"{value:9.2f}" for value in np.mean(rows, axis=0)))
    for name, (correlation, slope) in followed.items():
        print(f"extreme_expressions, {name}: r {correlation:.2f}, slope {slope:.2f}")


def report_ids(model):
    for path in sorted((DATA / "clips").iterdir()):
        if path.suffix not in (".tsv", ".txt"):
            frames = follow(path, model)
            runs = (f"{i}: {' '.join(f'{a}-{b}' for a, b in each)}" for i, each in spans(frames).items())
            print(f"{path.stem} ({len(frames)} frames) |", " | ".join(runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--only", choices=("references", "ids"))
    options = parser.parse_args()
    for name, report in (("references", report_references), ("ids", report_ids)):
        if options.only in (None, name):
            report(facetrail.load_model(options.model))
