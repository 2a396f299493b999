"""Make the sample clips and motion.json: public-domain portraits moved along known paths.

Run from the repository's root with the `dev` extra installed: python sample_videos/make_samples.py
"""

import json
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
import skimage.data
from matplotlib import cbook

FOLDER = Path(__file__).parent
WIDTH, HEIGHT, RATE = 480, 360, 30


@dataclass(frozen=True)
class Portrait:
    pixels: np.ndarray
    centre: tuple[float, float]  # of the face, roughly
    size: float


@dataclass(frozen=True)
class Pose:
    portrait: str
    x: float
    y: float
    size: float
    roll: float = 0.0  # degrees, anticlockwise


PORTRAITS = {
    "collins": Portrait(skimage.data.astronaut(), (224, 131), 91),
    "hopper": Portrait(np.asarray(PIL.Image.open(cbook.get_sample_data("grace_hopper.jpg"))), (265, 246), 170),
}


def ease(time: float, start: float, end: float) -> float:
    """From 0 at `start` to 1 at `end`, without a jolt at either."""
    return (1 - np.cos(np.pi * np.clip((time - start) / (end - start), 0, 1))) / 2


def moving(time: float) -> list[Pose]:
    """Still for half a second; then shift, roll and zoom together, back to the start."""
    turn = 2 * np.pi * ease(time, 0.5, 4)
    x, y = 240 + 90 * np.sin(turn), 185 + 25 * np.sin(2 * turn)
    return [Pose("collins", x, y, 115 + 20 * (1 - np.cos(turn)), 20 * np.sin(turn))]


def leaving(time: float) -> list[Pose]:
    """Out by the right edge, away for half a second, and back."""
    return [Pose("hopper", 240 + 400 * (ease(time, 0.5, 1.75) - ease(time, 2, 3.25)), 190, 120)]


def two_faces(time: float) -> list[Pose]:
    sway = np.sin(2 * np.pi * ease(time, 0, 3))
    return [
        Pose("collins", 125 + 15 * sway, 175 + 25 * sway, 95, 10 * sway),
        Pose("hopper", 355 - 10 * sway, 190 - 25 * sway, 110 + 10 * sway, -8 * sway),
    ]


def matrix_of(pose: Pose) -> np.ndarray:
    """2x3, from the portrait's pixels to the frame's."""
    portrait = PORTRAITS[pose.portrait]
    matrix = cv2.getRotationMatrix2D(portrait.centre, pose.roll, pose.size / portrait.size)
    matrix[:, 2] += np.subtract((pose.x, pose.y), portrait.centre)
    return matrix


def render(poses: list[Pose]) -> np.ndarray:
    """Each portrait as a soft-edged oval on a plain wall."""
    picture = np.linspace([70, 80, 96], [130, 138, 150], HEIGHT)[:, None].repeat(WIDTH, axis=1)
    for pose in poses:
        portrait, matrix = PORTRAITS[pose.portrait], matrix_of(pose)
        y, x = np.indices(portrait.pixels.shape[:2])
        distance = np.hypot((x - portrait.centre[0]) / 1.1, (y - portrait.centre[1]) / 1.4) / portrait.size
        layer = np.dstack([portrait.pixels, np.clip((1 - distance) * 8, 0, 1)]).astype(np.float32)
        if pose.size < portrait.size:  # shrinking would alias
            layer = cv2.GaussianBlur(layer, (0, 0), 0.4 * portrait.size / pose.size)
        layer = cv2.warpAffine(layer, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)
        picture += layer[..., 3:] * (layer[..., :3] - picture)
    return picture.clip(0, 255).round().astype(np.uint8)


def truth(pose: Pose) -> dict[str, object]:
    half = pose.size / 2
    return {
        "portrait": pose.portrait,
        "matrix": matrix_of(pose).round(5).tolist(),
        "box": np.round([pose.x - half, pose.y - half, pose.size, pose.size], 2).tolist(),
        "roll": round(float(pose.roll), 3),
        "in_view": round(float(np.clip((WIDTH - pose.x + half) / pose.size, 0, 1)), 2),
    }


def write_clip(path: Path, frames: list[list[Pose]]) -> None:
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", RATE, {"crf": "18", "g": str(RATE)}, width=WIDTH, height=HEIGHT)
        for poses in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render(poses))))
        container.mux(stream.encode())


def main() -> None:
    motion = {}
    for path, seconds in ((moving, 4), (leaving, 4), (two_faces, 3)):
        frames = [path(index / RATE) for index in range(seconds * RATE)]
        write_clip(FOLDER / f"{path.__name__}.mp4", frames)
        motion[f"{path.__name__}.mp4"] = [[truth(pose) for pose in poses] for poses in frames]
    collins = PORTRAITS["collins"]
    PIL.Image.fromarray(collins.pixels).save(FOLDER / "portrait.jpg", quality=92)
    motion["portrait.jpg"] = [[truth(Pose("collins", *collins.centre, collins.size))]]
    (FOLDER / "motion.json").write_text(json.dumps(motion, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
