"""Saving a trained model so that a model of other labels is not lost.

A model's settings list a hash of the picture of each face that it was given. It is replaced by a model of the same
faces and points or more, whether or not their labels were corrected meanwhile.
"""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from facetrail.align.model import Model, load_model
from facetrail.atomic import Placement, publish, staging
from facetrail.errors import FacetrailError, reporting
from facetrail_training.labels.labelled import Labels


class ModelOutput:
    """The file `path`, for a model of `labels`."""

    def __init__(self, path: Path, labels: Labels, overwrite: bool = False) -> None:
        self._path, self._points, self._overwrite = path, set(labels.scheme.points), overwrite
        self._faces = sorted(digest for each in labels.pictures for digest in [_digest(each.path)] * len(each.faces))

    def check(self) -> None:
        """Refuse before the work, not after it."""
        if not self._may_replace():
            raise FacetrailError(
                f"{self._path}: exists, and is not known to be a model of these labels or fewer, so it stays: "
                "choose another name, or add --overwrite"
            )

    def publish(self, model: Model, *, move_aside: bool = False) -> Path:
        """Returns where the model is: NAME-2.npz if one that must stay is in its place.

        With `move_aside`, that one takes the numbered name instead.
        """
        path = self._path
        numbered = (f"{path.stem}-{number}{path.suffix}" for number in itertools.count(2))

        def placements(new: Path) -> Iterator[Placement]:
            if self._may_replace():
                yield Placement({path.name: new}, [path.name])
            elif move_aside:
                old = path.copy(new.with_name("old"))
                yield from (Placement({name: old, path.name: new}, [path.name]) for name in numbered)
            else:
                yield from (Placement({name: new}) for name in numbered)

        with reporting(path, "written"), staging(path) as staged:
            Model(replace(model.parameters, settings=model.settings | {"pictures": self._faces})).save(staged / "new")
            return publish(staged, placements(staged / "new"), "choose another name")[-1]

    def _may_replace(self) -> bool:
        if self._overwrite or not self._path.exists():
            return True
        with suppress(FacetrailError):
            old = load_model(self._path)
            faces = old.settings.get("pictures")
            return bool(faces) and Counter(faces) <= Counter(self._faces) and set(old.scheme.points) <= self._points
        return False


def _digest(picture: Path) -> str:
    with reporting(picture, "read"), picture.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:10]
