"""Pose errors on projected heads of known pose, and on a clip against its mirror image.

python -m benchmarks.pose
"""

import numpy as np

import facetrail
from benchmarks.data import clip
from facetrail.model.scheme import face87
from facetrail.model.scheme_json import POSE
from facetrail.tracking.measures import Gauge
from facetrail.tracking.pose import rotation
from facetrail.video.reader import Video

LIMITS = np.array([40, 25, 45])  # of yaw, pitch and roll


def another_head(rng):
    """The scheme's shape with other proportions, another nose, an open mouth, and every point a little off."""
    head = np.array(face87().head.shape_3d) * rng.normal(1, [0.05, 0.05, 0.05])
    nose = [28, 29, 30, 31, 32, 33, 34, 35]
    head[nose] += rng.normal(0, [0.005, 0.015, 0.02])
    head[[*range(5, 12), *range(55, 60), 65, 66, 67], 1] += rng.uniform(0, 0.25)
    return head + rng.normal(0, 0.01, head.shape)


def pose_errors(heads, rng):
    """(heads, 3) absolute errors in degrees, each head in a random pose, place and size."""
    gauge, errors = Gauge(face87()), []
    for head in heads:
        pose = rng.uniform(-LIMITS, LIMITS)
        points = (head @ rotation(*pose).T)[:, :2] * rng.uniform(30, 300) + rng.uniform(0, 1000, 2)
        errors.append(gauge.values(points, np.ones(len(points)))[:3] - pose)
    return np.abs(errors)


def mirrored_poses(path, model):
    """(2, frames, 3): the pose in the clip and in its mirror image, each tracked on its own."""
    gauge, trackers = Gauge(model.scheme), [facetrail.Tracker(model, max_faces=1) for _ in range(2)]
    poses = [], []
    with Video(path) as video:
        for frame in video.frames():
            for step, tracker, found in zip((1, -1), trackers, poses, strict=True):
                faces = tracker.update(frame.picture.luma()[:, ::step], frame.time)
                found.append([gauge(faces[0])[name] if faces else np.nan for name in POSE])
    return np.array(poses)


def show(title, errors):
    cells = (
        f"{name} {np.nanmean(column):.1f} / {np.nanpercentile(column, 95):.1f} / {np.nanmax(column):.1f}"
        for name, column in zip(POSE, errors.T, strict=True)
    )
    print(f"{title:32}", *cells, sep="   ")


def main():
    rng = np.random.default_rng(0)
    print("Degrees: mean / 95th percentile / largest")
    show("The scheme's own shape", pose_errors([np.array(face87().head.shape_3d)] * 1000, rng))
    show("1,000 other heads", pose_errors([another_head(rng) for _ in range(1000)], rng))
    plain, mirrored = mirrored_poses(clip("head_turns"), facetrail.load_model())
    errors = np.abs(plain - mirrored * [-1, 1, -1])
    show("head_turns against its mirror", errors)
    print(f"Both have a pose in {np.isfinite(errors[:, 0]).sum()} of {len(errors)} frames")
    print(f"Its yaw runs from {np.nanmin(plain[:, 0]):.0f} to {np.nanmax(plain[:, 0]):.0f}")


if __name__ == "__main__":
    main()
