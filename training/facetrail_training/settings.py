"""What a user may choose about training, and the plan that follows from it."""

from dataclasses import dataclass
from typing import Literal

from facetrail.errors import FacetrailError


@dataclass(frozen=True)
class Settings:
    method: Literal["default", "paper"] = "default"
    seed: int = 0
    mirror: bool = True  # where the scheme names the pairs
    detector: bool | None = None  # None: unless the object fills its pictures
    effort: float = 1.0  # scales the number of augmented samples, and so the time

    def __post_init__(self) -> None:
        if self.method not in PLANS:
            raise FacetrailError(f"the method must be one of {', '.join(PLANS)}, not {self.method}")
        if not 0.01 <= self.effort <= 10:
            raise FacetrailError(f"the effort must lie between 0.01 and 10, not {self.effort}")
        if self.seed < 0:
            raise FacetrailError(f"the seed must not be negative, as {self.seed} is")


@dataclass(frozen=True)
class LevelPlan:
    """Lengths are in the level's pixels. `Level` explains the fields that they share."""

    size: int
    window: int
    modes: int
    weak: int  # weak classifiers for each landmark
    reach: int
    positive: float  # positions this near a landmark are positive examples
    negative: int  # negatives come from within this distance
    passes: int  # if `in_video`, the last is also made when following a face
    cells: int = 0
    quadrant: int = 0
    depth: int = 0  # residual layers in each correction
    in_video: bool = True
    averaged: bool = False  # as in `Pass`
    clean: float = 0.0  # the share of samples that are neither small, covered, cut off nor degraded


@dataclass(frozen=True)
class Plan:
    levels: tuple[LevelPlan, ...]
    channels: int
    refined: bool  # augmentation, the weighted fit and the learned correction; none is in the paper


PLANS = {
    "default": Plan(
        (
            LevelPlan(30, 8, 12, 64, reach=12, positive=1.0, negative=6, passes=2, cells=12),
            LevelPlan(56, 8, 30, 64, reach=12, positive=1.2, negative=6, passes=1, cells=12, quadrant=5),
            LevelPlan(100, 8, 50, 56, reach=10, positive=1.4, negative=6, passes=2, quadrant=7),
        ),
        channels=5,
        refined=True,
    ),
    "paper": Plan(
        tuple(
            LevelPlan(size, 8, modes, 50, reach=16, positive=2.5, negative=16, passes=3)
            for size, modes in ((45, 12), (90, 30), (180, 50))
        ),
        channels=1,
        refined=False,
    ),
}

# Thousands of faces in all poses can teach deeper corrections, and a fourth level, for which only photos have time.
LARGE_PLAN = Plan(
    (
        LevelPlan(30, 8, 12, 64, reach=12, positive=1.0, negative=6, passes=2, cells=12, depth=2),
        LevelPlan(
            56, 8, 30, 64, reach=12, positive=1.2, negative=6, passes=1, cells=12, quadrant=5, depth=2, clean=0.1
        ),
        LevelPlan(
            100, 8, 50, 56, reach=10, positive=1.4, negative=6, passes=1, quadrant=7, depth=1, clean=0.25, averaged=True
        ),
        LevelPlan(
            116,
            8,
            60,
            112,
            reach=14,
            positive=1.4,
            negative=6,
            passes=2,
            quadrant=9,
            depth=1,
            in_video=False,
            clean=0.5,
            averaged=True,
        ),
    ),
    channels=5,
    refined=True,
)
MANY_FACES = 5000


def plan_for(method: str, faces: int) -> Plan:
    return LARGE_PLAN if method == "default" and faces >= MANY_FACES else PLANS[method]


@dataclass(frozen=True)
class Amounts:
    level_samples: int
    pass_samples: int
    confidence_samples: int
    detector_samples: int
    scenes: int
    hidden_units: int


def amounts_for(faces: int, effort: float) -> Amounts:
    """A few faces need many samples each; past some thousands, time and memory stop growing."""
    samples = effort * min(3000 + 7 * faces, 60_000)
    return Amounts(
        level_samples=max(min(int(0.4 * samples), 30_000), 200),
        pass_samples=max(int(samples), 200),
        confidence_samples=max(int(samples), 400),
        detector_samples=max(min(int(0.7 * samples), 24_000), 400),
        scenes=max(min(int(samples / 12), 2500), 20),
        hidden_units=256 if samples > 10_000 else 96,
    )
