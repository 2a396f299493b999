"""Ids in videos with known answers, which are put together from the one-person clips.

The settings were chosen with `--people tuning`. The descriptor has seen none of these people.
"""

import argparse
import csv
import itertools
import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import facetrail
from benchmarks import clips
from benchmarks.commands import FACETRAIL
from benchmarks.data import DATA, OUT, clip
from facetrail.model.face import box_around
from facetrail.video.reader import Video

PEOPLE = {
    "tuning": ["carphone", "extreme_expressions", "glances", "webcam_lowlight", "phone_rot90", "single_face_smile"],
    "report": ["head_turns", "grid", "mead", "one_sided_smiles", "pexels_hands_over", "webcam_warm_light"],
}
ONE_ROOM = ["sign_woman", "sign_skull"]  # filmed at one place with one camera; for the report only
WIDTH, HEIGHT, RATE = 640, 360, 30
SHOT = 24  # frames: a third of the shortest clip, so that nobody returns with a frame that was seen before
WALL = np.repeat(np.linspace(70, 170, HEIGHT).astype(np.uint8)[:, None], WIDTH, axis=1)


class Place(NamedTuple):
    """Where a person's face is drawn, and at which frame of which third of their clip."""

    person: str
    third: int
    step: int
    x: float = WIDTH / 2
    y: float = HEIGHT / 2
    size: float = 100
    tile: tuple[int, int] | None = (WIDTH, HEIGHT)  # None cuts the head and shoulders out of their background


@cache
def source(person):
    """Each frame, shrunk to a face of 150 pixels at most, with the face's box."""
    path = clip(person)
    known = (DATA / "references" / f"{path.stem}.npz").exists()
    points = clips.reference(path) if known else clips.points_of(clips.follow(path, facetrail.load_model(), 1))
    boxes = np.array([box_around(each)[:3] for each in points])
    scale = min(150 / np.nanmedian(boxes[:, 2]), 1)
    with Video(path) as video:
        images = [
            cv2.resize(f.picture.luma(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for f in video.frames()
        ]
    return [(image, scale * box) for image, box in zip(images, boxes, strict=True) if np.isfinite(box).all()]


def draw(*places):
    """A frame, and the person, centre and size of each face that shows. Later places are in front."""
    picture, truth = WALL.copy(), []
    for person, third, step, x, y, size, tile in places:
        frames = source(person)
        length = len(frames) // 3
        image, (left, top, side) = frames[third * length + length - 1 - abs(step % (2 * length - 2) - length + 1)]
        # The camera stands still: it is aimed at where the face is when the shot begins.
        first_left, first_top, first_side = frames[third * length][1]
        scale = size / first_side
        shift = np.array([x, y]) - scale * (np.array([first_left, first_top]) + first_side / 2)
        image = cv2.GaussianBlur(image, (0, 0), 0.4 / scale)
        warped = cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (WIDTH, HEIGHT))
        (u, v), side = scale * (np.array([left, top]) + side / 2) + shift, scale * side
        mask = np.zeros_like(picture)
        if tile:
            cv2.rectangle(mask, (int(x - tile[0] / 2), int(y - tile[1] / 2), *tile), 1, -1)
        else:
            cv2.ellipse(mask, ((u, v - 0.2 * side), (1.35 * side, 1.8 * side), 0), 1, -1)
            cv2.ellipse(mask, ((u, v + 1.3 * side), (2.0 * side, 1.7 * side), 0), 1, -1)
        np.copyto(picture, warped, where=(mask > 0) & (warped > 0))
        truth = [each for each in truth if not mask[int(each[2]), int(each[1])]] + [(person, u, v, side)]
    return picture, truth


def shots(people):
    """Everyone three times, in another order each time."""
    rng = np.random.default_rng(0)
    return [(str(person), third) for third in (0, 2, 1) for person in rng.permutation(people)]


def cuts(people, tile=(WIDTH, HEIGHT), size=100):
    """Every face is at the same place, so that a fit can pass from one to the next."""
    for (person, third), step in itertools.product(shots(people), range(SHOT)):
        yield draw(Place(person, third, step, size=size, tile=tile))


def same_wall(people):
    return cuts(people, tile=None)


def dissolves(people):
    """Shots of 1.6 s, with half a second of both between them, in which either id is right."""
    for before, after in itertools.pairwise(shots(people)[:12]):
        for step in range(2 * SHOT + 15):
            picture, truth = draw(Place(*before, step))
            if (share := (step - 2 * SHOT + 1) / 16) > 0:
                picture, truth = cv2.addWeighted(picture, 1 - share, draw(Place(*after, 0))[0], share, 0), None
            yield picture, truth


def gallery(people):
    """Four tiles, which the six people take in turns."""
    rng = np.random.default_rng(1)
    for turn in range(9):
        tiles = list(zip(rng.permutation(people), itertools.product((160, 480), (90, 270)), strict=False))
        for step in range(SHOT):
            yield draw(*(Place(str(who), turn % 3, step, x, y, 60, (316, 176)) for who, (x, y) in tiles))


def everyone(people, third, step):
    places = itertools.product((107, 320, 533), (90, 270))
    return draw(*(Place(who, third, step, *at, 60, (210, 176)) for who, at in zip(people, places, strict=True)))


def strobing(people):
    """Every second frame is black, then nearly so; then come white frames, noise, flashes and two dark seconds."""
    rng = np.random.default_rng(2)
    for step in range(240):
        picture, truth = everyone(people, 0, step)
        noise = rng.integers(0, 256, picture.shape, np.uint8)
        if (step < 40 and step % 2) or 160 <= step < 220:
            yield 0 * picture, []
        elif step < 80 and step % 2:
            yield picture // 16 + noise // 32, truth
        elif step in (90, 100, 101, 102):
            yield np.full_like(picture, 255), []
        elif step in (115, 125, 126):
            yield noise, []
        else:
            yield cv2.multiply(picture, 3 if step in (140, 150, 151) else 1), truth


def crossings(people):
    for third, first in ((0, 0), (0, 2), (0, 4), (2, 1), (2, 3), (2, 5)):
        for step, x in enumerate(np.linspace(150, 490, 50)):
            behind, before = people[first], people[(first + 1) % len(people)]
            yield draw(Place(behind, third, step, x, 170, 75, None), Place(before, third, step, 640 - x, 180, 85, None))


def absence(people):
    """Everyone leaves for a minute, and comes back to another seat."""
    yield from (everyone(people, 0, step) for step in range(SHOT))
    yield from itertools.repeat((WALL, []), 60 * RATE)
    yield from (everyone(people[::-1], 2, step) for step in range(2 * SHOT))


def light_and_size(people):
    rng = np.random.default_rng(3)
    for person, third in shots(people):
        place = rng.uniform(220, 420), HEIGHT / 2, rng.choice([48, 80, 140])
        light = rng.uniform(0.4, 1.2) * np.exp(rng.uniform(-0.4, 0.4) * np.tanh((np.arange(WIDTH) - place[0]) / 40))
        gamma = rng.uniform(0.7, 1.4)
        for step in range(SHOT):
            picture, truth = draw(Place(person, third, step, *place))
            yield np.clip(255 * (picture / 255) ** gamma * light, 0, 255).astype(np.uint8), truth


SCENES = {
    scene.__name__: scene
    for scene in (cuts, same_wall, dissolves, gallery, strobing, crossings, absence, light_and_size)
}


def made(name, frames):
    """The video of these frames, with its answers beside it. Both are kept for the next run."""
    path, answers = OUT / "ids" / f"{name}.mp4", []
    if not path.with_suffix(".json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", RATE, {"preset": "ultrafast"}, width=WIDTH, height=HEIGHT)
            for picture, truth in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
                answers.append(truth)
            container.mux(stream.encode())
        path.with_suffix(".json").write_text(json.dumps(answers))
    return path


def videos(group):
    yield from (made(f"{group}_{name}", scene(PEOPLE[group])) for name, scene in SCENES.items())
    if group == "report":
        yield made("report_one_room", cuts(ONE_ROOM, size=55))


def causal_rows(path):
    """The frame, id and points of each face that `Tracker` gives."""
    frames = clips.follow(path, facetrail.load_model())
    return [(index, face.id, face.points) for index, (_, faces) in enumerate(frames) for face in faces]


def table_rows(path, command):
    """Likewise, from the table that a `track` command writes."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "track", path, "-o", folder], check=True, capture_output=True)
        with Path(folder, f"{path.stem}.csv").open() as file:
            return [
                (int(row["frame"]), row["face"], np.array([(row[f"x_{i}"], row[f"y_{i}"]) for i in range(87)], float))
                for row in csv.DictReader(file)
                if row["face"]
            ]


def score(rows, answers):
    """The people, their ids, the ids that cover two people, and IDF1 (Ristani et al. 2016)."""
    frames, counted = defaultdict(Counter), 0
    for index, face_id, points in rows:
        if answers[index] is not None:
            counted += 1
            x, y, side, _ = box_around(points)
            near = [
                (np.hypot(x + side / 2 - u, y + side / 2 - v) / size, person) for person, u, v, size in answers[index]
            ]
            if near and min(near)[0] < 0.4:
                frames[face_id][min(near)[1]] += 1
    faces = [person for truth in answers for person, *_ in truth or ()]
    table = np.array([[counts[person] for person in set(faces)] for counts in frames.values()])
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    mixed = sum(len(counts) > 1 for counts in frames.values())
    return len(set(faces)), np.count_nonzero(table), mixed, 2 * right / (counted + len(faces))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", choices=PEOPLE, default="report")
    parser.add_argument("--command", help="the facetrail command of another installation, to score that instead")
    parser.add_argument("--causal", action="store_true", help="score the ids of Tracker, which cannot look ahead")
    options = parser.parse_args()
    command = [options.command] if options.command else FACETRAIL
    print(f"{'':24}people  ids  mixed  IDF1")
    for path in videos(options.people):
        rows = causal_rows(path) if options.causal else table_rows(path, command)
        people, ids, mixed, idf1 = score(rows, json.loads(path.with_suffix(".json").read_text()))
        print(f"{path.stem:24}{people:6}{ids:5}{mixed:7}{idf1:6.2f}", flush=True)


if __name__ == "__main__":
    main()
