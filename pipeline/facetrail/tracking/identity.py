"""Deciding who is who. Each track begins as a new person, and two people are joined once there is evidence enough.

The evidence is the similarity of their appearance, and for a short while how near one appeared to where the other
vanished. Two people who were seen in one frame are never joined. Mixing two people is worse than splitting one.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from facetrail.model.face import Box
from facetrail.model.shape import Floats

# The similarities that show two faces to be one person's.
ANYWHERE = 0.54  # whatever their places and times
IN_HINDSIGHT = 0.50  # the same at the end of the video, when every rival is known
IN_PLACE, IN_PLACE_UNCLEAR = 0.5, 0.22  # at one place and moment; a covered, turned or blurred face scores less

UNCLEAR, CLEAR = 0.6, 0.9  # the mean confidence of a face's points
RECENT = 1.0  # seconds for which the place where a track began counts
PLACE_MEMORY = 3.0  # seconds in which the place where someone vanished loses most of its weight
STRAY, STRAY_SPEED = 1.0, 2.0  # how far a lost face usually goes, in face sizes: at once, and in a second
GALLERY_SIZE = 12
MOST_PEOPLE = 200  # who are remembered, so that memory stays flat


class View(NamedTuple):
    """One look at a face."""

    descriptor: Floats  # of length 1
    confidence: float  # the mean of its points'
    time: float


class Gallery:
    """Someone's appearance: all their views, added up in a few clusters of like ones."""

    def __init__(self, view: View) -> None:
        self.sums, self.count, self.confidence = view.descriptor[None], 1, view.confidence
        self.views, self.mean = self.sums, view.descriptor

    def add(self, view: View) -> None:
        self.absorb(Gallery(view))

    def absorb(self, other: Gallery) -> None:
        self.count += other.count
        self.confidence += (other.confidence - self.confidence) * other.count / self.count
        self.sums = _clustered(np.concatenate([self.sums, other.sums]))
        self.views, self.mean = _unit(self.sums), _unit(self.sums.sum(axis=0))

    def resemblance(self, view: View) -> float:
        return float((self.views @ view.descriptor).max())

    def admits(self, view: View) -> bool:
        """Whether a face at this person's place, a moment later, is still theirs."""
        return self.resemblance(view) >= _in_place(min(view.confidence, self.confidence))

    def similarity(self, other: Gallery) -> float:
        """The best pair of views finds a pose that both have shown, and the means keep a chance pair from deciding."""
        return float((self.views @ other.views.T).max() + self.mean @ other.mean) / 2


def _unit(rows: Floats) -> Floats:
    return rows / np.sqrt(np.vecdot(rows, rows)[..., None] + np.float32(1e-12))


def _clustered(sums: Floats) -> Floats:
    """Add up the pair that loses least by it, as in Ward's method, until GALLERY_SIZE are left."""
    while len(sums) > GALLERY_SIZE:
        products = sums @ sums.T
        squares = products.diagonal()
        lengths = np.sqrt(squares)
        loss = lengths[:, None] + lengths - np.sqrt(np.abs(squares[:, None] + squares + 2 * products))
        np.fill_diagonal(loss, np.inf)
        first, second = sorted(divmod(int(loss.argmin()), len(sums)))
        sums[first] += sums[second]
        sums[second] = sums[-1]
        sums = sums[:-1]
    return sums


@dataclass(eq=False)
class Person:
    gallery: Gallery
    arrived: float  # when the latest track began
    id: int | None = None  # given when they are first reported
    last_reported: float = -math.inf  # when they last vanished while they had one of the `max_faces` places
    left: float | None = None  # when they were last seen, if they are not in view
    place: Box | None = None  # where that was, unless a cut has come since
    seen_with: set[Person] = field(default_factory=set)
    near: dict[Person, float] = field(default_factory=dict)  # how near they arrived to where others left, 0 to 1

    def may_be_another(self, time: float) -> bool:
        """A face too unclear to recognise, near where someone vanished, is probably theirs: its id can wait."""
        return (
            self.id is None and bool(self.near) and self.gallery.confidence < UNCLEAR and time - self.arrived < RECENT
        )

    def nearness(self, box: Box, time: float) -> float:
        if self.place is None or self.left is None:
            return 0.0
        (x, y, side, _), seconds = self.place, time - self.left
        shift = (box[2] - side) / 2
        distance = math.hypot(box[0] - x + shift, box[1] - y + shift) / side / (STRAY + STRAY_SPEED * min(seconds, 1))
        return math.exp(-(distance**2) - (2 * math.log(box[2] / side)) ** 2 - seconds / PLACE_MEMORY)


def _in_place(confidence: float) -> float:
    clarity = min(max((confidence - UNCLEAR) / (CLEAR - UNCLEAR), 0), 1)
    return IN_PLACE_UNCLEAR + clarity * (IN_PLACE - IN_PLACE_UNCLEAR)


class People:
    """Everyone in one video. Unless the descriptors are `distinctive`, only those who vanish briefly are recognised."""

    def __init__(self, distinctive: bool = True) -> None:
        self.distinctive = distinctive
        self.remembered: list[Person] = []
        self._first_frames: list[int] = []  # of each id
        self._joined: dict[int, int] = {}  # from an id to an earlier one of the same person

    def arrive(self, view: View, box: Box) -> Person:
        """A track begins."""
        person = Person(Gallery(view), view.time)
        person.near = {other: near for other in self.remembered if (near := other.nearness(box, view.time)) > 0.05}
        self.remembered.append(person)
        self.resume(person)
        if len(self.remembered) > MOST_PEOPLE:
            self._forget_one(view.time)
        return person

    def resume(self, person: Person) -> None:
        person.left = person.place = None
        self.meet(person, (other for other in self.remembered if other.left is None))

    def meet(self, person: Person, others: Iterable[Person]) -> None:
        """They are in one frame."""
        for other in others:
            if other is not person:
                person.seen_with.add(other)
                other.seen_with.add(person)

    def cut(self) -> None:
        """Places before a cut say nothing about those after it."""
        for person in self.remembered:
            person.place = None

    def recognise(self, present: Iterable[Person], time: float) -> None:
        """Join those of whom there is a new view with whoever they turn out to be."""
        absent = [other for other in self.remembered if other.left is not None]
        self._join(list(itertools.product(present, absent)), ANYWHERE, time)

    def id_of(self, person: Person, frame: int) -> int:
        """The id under which they are reported in this frame."""
        if person.id is None:
            person.id = len(self._first_frames)
            self._first_frames.append(frame)
        elif frame < self._first_frames[person.id]:
            self._first_frames[person.id] = frame
        return person.id

    def with_ids(self, ids: Iterable[int]) -> list[Person]:
        current = set(map(self._current, ids))
        return [person for person in self.remembered if person.id in current]

    def settled_ids(self) -> dict[int, int]:
        while self._join(
            list(itertools.combinations(sorted(self.remembered, key=lambda person: person.left is not None), 2)),
            IN_HINDSIGHT,
        ):
            pass
        final: dict[int, int] = {}
        for given in sorted(range(len(self._first_frames)), key=self._first_frames.__getitem__):
            final.setdefault(self._current(given), len(final))
        return {given: final[self._current(given)] for given in range(len(self._first_frames))}

    def _current(self, given: int) -> int:
        while given in self._joined:
            given = self._joined[given]
        return given

    def _join(self, pairs: list[tuple[Person, Person]], least: float, time: float = math.inf) -> bool:
        """Let the first of each pair absorb the second if they are alike enough, the surest first, and each once."""
        # Among more people, a stranger is more likely to look like one of them.
        least = least + 0.015 * math.log(len(self.remembered) or 1) if self.distinctive else 1.1
        matches = []
        for person, other in pairs:
            if other in person.seen_with:
                continue
            nearness = person.near.get(other, 0) if time - person.arrived <= RECENT else 0
            if nearness or person.gallery.mean @ other.gallery.mean > least - 0.2:
                in_place = _in_place(min(person.gallery.confidence, other.gallery.confidence))
                margin = person.gallery.similarity(other.gallery) - least + nearness * (least - in_place)
                matches.append((margin, person, other))
        joined: set[Person] = set()
        for margin, person, other in sorted(matches, key=lambda match: -match[0]):
            if margin >= 0 and not {person, other} & joined and other not in person.seen_with:
                self._absorb(person, other)
                joined |= {person, other}
        return bool(joined)

    def _absorb(self, person: Person, other: Person) -> None:
        person.gallery.absorb(other.gallery)
        person.last_reported = max(person.last_reported, other.last_reported)
        if other.id is not None:
            person.near.clear()  # the arrival is explained
        self.meet(person, other.seen_with)
        if ids := {person.id, other.id} - {None}:
            person.id, *later = sorted(each for each in ids if each is not None)
            self._joined |= dict.fromkeys(later, person.id)
        self.forget(other)

    def _forget_one(self, time: float) -> None:
        """Whoever was seen least and longest ago goes, but never the first, who may have been chosen by anchors."""
        absent = {
            person: (time - person.left) / person.gallery.count
            for person in self.remembered
            if person.left is not None and person.id != 0
        }
        if absent:
            self.forget(max(absent, key=absent.__getitem__))

    def forget(self, person: Person) -> None:
        self.remembered.remove(person)
        person.near.clear()
        person.seen_with.clear()
        for other in self.remembered:
            other.seen_with.discard(person)
            other.near.pop(person, None)
