import numpy as np
import pytest

from facetrail import Face, Scheme
from facetrail.model.scheme import face87
from facetrail.tracks import TrackWriter
from facetrail.video.frame import Frame


@pytest.fixture
def table(tmp_path):
    """Six frames of face87: ids 0 and 3 come and go, and frames 0 and 4 have no face."""
    rng = np.random.default_rng(0)
    with TrackWriter(tmp_path / "clip.csv", face87(), ["yaw", "pitch", "roll", "lip_gap"]) as writer:
        for index, ids in enumerate([[], [0], [0, 3], [3], [], [0]]):
            faces = [
                Face(
                    rng.uniform(-20, 7000, (87, 2)),
                    0.9,
                    rng.random(87),
                    id,
                    dict(zip(["yaw", "pitch", "roll"], rng.uniform(-60, 60, 3), strict=True)),
                )
                for id in ids
            ]
            writer.write(Frame(index, 0.5 + index / 30, None, faces))
    return tmp_path / "clip.csv"


@pytest.fixture
def wing():
    return Scheme("wing", ("tip", "base"))
