"""Footage as it comes: the share of frames that have each face in turned, dark, blurred and cut-off video.

It also draws a contact sheet of each clip, since a share cannot tell whether the points are in their places.
"""

import argparse
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

import facetrail
from benchmarks.clips import reference
from benchmarks.data import DATA, OUT, clip
from facetrail.model.face import box_around
from facetrail.stages.pipeline import trace_faces
from facetrail.video.drawing import draw_faces
from facetrail.video.frame import Frame
from facetrail.video.reader import Video
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.train import train

CASES = DATA.parent / "cases" / "faces"
HIDDEN_CHILD = [*range(84, 142), *range(262, 290)]  # model-labelled: the frames in which the teacher is in her way


def frames_of(path):
    with Video(path) as video:
        return [(frame.time, frame.picture.luma().copy()) for frame in video.frames()]


def follow(model, frames):
    """Each frame's faces, found as `facetrail track` finds them."""
    pictures = (Frame(index, time, SimpleNamespace(luma=image.view)) for index, (time, image) in enumerate(frames))
    return [frame.faces for frame in trace_faces(pictures, facetrail.Tracker(model, smooth=False))]


def centres(faces):
    return [np.add(box[:2], box[2] / 2) for box in (box_around(face.points) for face in faces)]


def share_inside(found, boxes):
    """`boxes` is the left, top, right and bottom of the face's place, for each frame or for all."""
    pairs = zip(found, np.broadcast_to(boxes, (len(found), 4)), strict=True)
    return np.mean(
        [any((box[:2] < at).all() and (at < box[2:]).all() for at in centres(faces)) for faces, box in pairs]
    )


def boxes_of(points):
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def darker(frames):
    """A quarter of the light, with a sensor's noise."""
    rng = np.random.default_rng(0)
    return [(time, (image / 4 + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)) for time, image in frames]


def shares(model, look=lambda name, frames, found: None):
    """The share of frames for each face that must be followed, by its name."""

    def run(name, frames):
        look(name, frames, found := follow(model, frames))
        return found

    found = run("man_and_child", frames_of(clip("pexels_man_and_child")))
    results = {"the man": share_inside(found, (625, 0, 900, 400))}
    found = run("three_children", frames_of(clip("pexels_three_children")))
    in_view = [faces for index, faces in enumerate(found) if index not in HIDDEN_CHILD]
    results["the turned child"] = share_inside(found, (150, 50, 480, 400))
    results["the child in the middle"] = share_inside(found, (650, 100, 950, 420))
    results["the child at the edge"] = share_inside(in_view, (1120, 100, 1400, 420))
    boxes = np.loadtxt(clip("jumping_blur").with_suffix(".boxes.txt"), delimiter=",")
    results["jumping_blur"] = share_inside(run("jumping_blur", frames_of(clip("jumping_blur"))), boxes)
    dark = clip("webcam_lowlight")
    results["four times darker"] = share_inside(run("darker", darker(frames_of(dark))), boxes_of(reference(dark)))
    for name in "sideways", "upside_down", "side_cut":
        results[name] = np.mean([len(faces) == 1 for faces in run(name, frames_of(CASES / f"{name}.mp4"))])
    return results


def in_a_headset(image, points):
    """Painted over from the forehead to the nose, in stripes, which training never shows."""
    up, image = points[27] - points[33], image.copy()
    side = 0.08 * (points[16] - points[0])
    outline = [
        points[0] - side + 1.2 * up,
        points[16] + side + 1.2 * up,
        points[13] + side,
        points[33],
        points[3] - side,
    ]
    mask = cv2.fillPoly(np.zeros_like(image), [np.round(outline).astype(np.int32)], 1)
    y, x = np.indices(image.shape) - points[27][::-1, None, None]
    return np.where(mask, np.where(np.sin((x + y) / np.linalg.norm(side)) > 0, 225, 25), image).astype(np.uint8)


def adapted_to_a_headset(model, name):
    """The share of a clip's second half that has the face, before and after adapting to 20 frames of the first."""
    truth = reference(path := clip(name))
    frames = [(time, in_a_headset(image, points)) for (time, image), points in zip(frames_of(path), truth, strict=True)]
    half, pictures = len(frames) // 2, []
    with tempfile.TemporaryDirectory() as folder:
        for index in np.linspace(0, half - 1, 20).astype(int):
            cv2.imwrite(file := Path(folder, f"{index}.png"), frames[index][1])
            pictures.append(LabelledPicture(file, (LabelledFace.visible(truth[index]),)))
        adapted = train(Labels(model.scheme, tuple(pictures)), base=model)
    return [share_inside(follow(each, frames[half:]), boxes_of(truth[half:])) for each in (model, adapted)]


def draw_sheet(scheme, name, frames, found):
    tiles = []
    for index in np.linspace(0, len(frames) - 1, 12).astype(int):
        rgb = cv2.cvtColor(frames[index][1], cv2.COLOR_GRAY2RGB)
        draw_faces(rgb, found[index], scheme)
        tiles.append(
            cv2.resize(rgb[..., ::-1], None, fx=480 / rgb.shape[1], fy=480 / rgb.shape[1], interpolation=cv2.INTER_AREA)
        )
    OUT.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(OUT / f"{name}.png", np.vstack([np.hstack(tiles[row : row + 4]) for row in range(0, 12, 4)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = facetrail.load_model(parser.parse_args().model)
    for name, share in shares(model, lambda *shown: draw_sheet(model.scheme, *shown)).items():
        print(f"{name}: {share:.1%}")
    print(f"The contact sheets are in {OUT}")
    for name in "head_turns", "mead_happy":
        print("{} in a headset: {:.1%} before --base, {:.1%} after".format(name, *adapted_to_a_headset(model, name)))
