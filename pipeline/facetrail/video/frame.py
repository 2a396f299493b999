"""What flows through the stages."""

from dataclasses import dataclass, field
from typing import Protocol

from facetrail.model.face import Face, Image


class Picture(Protocol):
    """Pixels as a player shows them: upright and square. Nothing is converted until it is asked for."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    def luma(self) -> Image:
        """(height, width). Read-only: it may be a view of the decoder's memory, with any strides."""

    def rgb(self) -> Image:
        """(height, width, 3), a new array that the caller may draw on."""


@dataclass(frozen=True, eq=False)
class Frame:
    """`index` counts decoded frames from 0, and `time` is in seconds on the player's clock."""

    index: int
    time: float
    picture: Picture | None = None
    faces: list[Face] = field(default_factory=list)
