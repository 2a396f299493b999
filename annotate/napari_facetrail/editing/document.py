"""An open project: which picture, face and point are current, and every edit to them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Face, Image, Points, box_around
from facetrail.model.scheme import Scheme, face87
from facetrail_training.labels.project import (
    AnnotatedFace,
    Annotation,
    Project,
    Status,
    frame_annotation,
    is_project,
    make_key,
)
from napari_facetrail.editing import edits
from napari_facetrail.editing.catalogue import Catalogue, Entry, State
from napari_facetrail.editing.edits import Fitter, MeanFitter, ModelFitter, blank_face, prediction, project_model
from napari_facetrail.editing.history import Change, History
from napari_facetrail.editing.pages import Page, Pages

MEAN_OF = 50  # pictures; the mean of more looks no different
SMALLEST_BOX = 8  # pixels


def open_project(folder: Path, scheme: Scheme | None = None) -> Project:
    """Open the project in `folder`, or make one there, by default with the shipped scheme."""
    if not is_project(folder):
        return Project.create(folder, scheme or face87())
    project = Project(folder)
    if scheme is not None and scheme.points != project.scheme.points:
        raise FacetrailError(f"{folder}: already has the scheme {project.scheme.name}; use a new folder for another")
    return project


class Document:
    """`page.faces` is what to draw. It differs from what is stored only by predictions, and during a drag."""

    changed = Signal()

    def __init__(self, project: Project) -> None:
        self.project, self.scheme = project, project.scheme
        self.catalogue = Catalogue(project)
        self.history = History(project, self.catalogue)
        self.pages = Pages(project)
        self.page: Page | None = None
        self.face_index = 0
        self.point: int | None = None
        self.refitting = True
        self.model_problem: str | None = None
        self._dragged_from: Page | None = None
        self.fitter: Fitter = self._make_fitter()

    def close(self) -> None:
        self.pages.close()
        self.history.close()

    @property
    def face(self) -> AnnotatedFace | None:
        return self.page.faces[self.face_index] if self.page and self.page.faces else None

    @property
    def placing(self) -> bool:
        """Whether a click places the current point."""
        return self.face is not None and self.point is not None and not self.face.placed[self.point]

    @property
    def dragging(self) -> bool:
        return self._dragged_from is not None

    def reload_model(self) -> None:
        self.drop()
        self.fitter = self._make_fitter()
        if self.page:
            self._show(self.pages.fitted(self.page.annotation, self.page.image, self.fitter))

    # Pictures

    def open(self, key: str) -> None:
        """Show a picture, or the first frame of a video."""
        if key in self.project.videos():
            self.open_frame(key, 0)
            return
        self._show(self.pages.picture(key, self.fitter))
        likely = (*self.catalogue.after(key)[:1], self.catalogue.next_unlabelled(key))
        self.pages.prepare([entry.key for entry in likely if entry], self.fitter)

    def open_frame(self, video: str, index: int) -> None:
        self._show(self.pages.frame(video, index, self.fitter))

    def step(self, direction: int) -> None:
        neighbours = (self.catalogue.after if direction > 0 else self.catalogue.before)(self._key())
        usable = [entry for entry in neighbours if entry.state is not State.DAMAGED]
        if not usable:
            raise FacetrailError(f"This is the {'last' if direction > 0 else 'first'} picture.")
        self._step_to(usable[0])

    def next_unlabelled(self) -> None:
        if (entry := self.catalogue.next_unlabelled(self._key())) is None:
            raise FacetrailError("No other picture is left to label.")
        self._step_to(entry)

    def remove_picture(self) -> None:
        annotation = self._page().annotation
        if annotation.key in self.project:
            self.history.apply(Change(annotation, None), None)
        elif annotation.video:
            self.history.require_writable()
            self.project.remove_video(annotation.video)
            self.catalogue.drop(annotation.video)
        self._leave(annotation.key)

    def add_picture(self, image: Image, faces: Sequence[Face], title: str) -> str:
        """Store an RGB picture with predicted faces, without leaving the current one. Returns its key."""
        return self._add(Annotation(make_key(title, image.tobytes()) + ".png", title), image, faces)

    def add_frame(self, video: Path, index: int, image: Image, faces: Sequence[Face]) -> str:
        self.history.require_writable()
        key = self.project.add_video(video)
        self.catalogue.put(Entry(key, video.name, State.VIDEO))
        return self._add(frame_annotation(key, video.name, index), image, faces)

    def keep_frame(self) -> None:
        """Store the frame that is showing, to be labelled later."""
        page = self._page()
        if page.annotation.key not in self.project:
            self._add(page.annotation, page.image, ())
            self.changed.emit()

    def undo(self) -> None:
        self._revisit(self.history.undo().before)

    def redo(self) -> None:
        change = self.history.redo()
        if change.after is None:
            self._leave(change.before.key)
        else:
            self._revisit(change.after)

    # Faces

    def select(self, face_index: int, point: int | None) -> None:
        self.face_index, self.point = face_index, point
        self.changed.emit()

    def next_face(self) -> None:
        self._face()
        self._select_face((self.face_index + 1) % len(self._page().faces))

    def add_face_in_box(self, box: Box) -> None:
        if min(box[2:]) < SMALLEST_BOX:
            raise FacetrailError("That box is too small: drag from one corner of the face to the opposite one.")
        self._store_new(edits.touched(self.fitter.from_box(self._page().image, box)), self._page().faces)

    def add_face_by_clicks(self) -> None:
        self._store_new(blank_face(len(self.scheme), Status.EDITED), self._page().faces)

    def delete_face(self) -> None:
        doomed = self._face()
        self._store([face for face in self._page().faces if face is not doomed])
        self._select_face(0)

    def copy_previous(self) -> None:
        """Take the faces of the nearest earlier picture that has some, wherever no face here is accepted."""
        page = self._page()
        kept = [face for face in page.faces if face.accepted]
        copies = [
            replace(AnnotatedFace.at(face.points, Status.EDITED), hidden=face.hidden)
            for face in self._previous_faces()
            if not any(edits.overlaps(face, other) for other in kept)
        ]
        if not copies:
            raise FacetrailError("No earlier picture has a face to copy here.")
        edited = [face for face in page.faces if face.status is Status.EDITED]
        kept += [face for face in edited if not any(edits.overlaps(face, copy) for copy in copies)]
        self._store(copies + kept)
        self._select_face(0)

    def accept(self) -> None:
        """Accept the current face and go to the picture's next one. Without a face, accept that there is none."""
        if not self._page().faces:
            self._store([])
            return
        self._store_face(edits.accept(self._face(), self.scheme))
        waiting = (index for index, face in enumerate(self._page().faces) if not face.accepted)
        self._select_face(next(waiting, self.face_index))
        self._learn_mean()

    def withdraw(self) -> None:
        self._store_face(edits.withdraw(self._face()))
        self._learn_mean()

    def swap_sides(self) -> None:
        self._store_face(edits.swap_sides(self._face(), self.scheme))

    def toggle_refitting(self) -> None:
        self.refitting = not self.refitting
        self.changed.emit()

    # Points

    def step_point(self, direction: int) -> None:
        self._face()
        start = self.point if self.point is not None else -1 if direction > 0 else 0
        self.select(self.face_index, (start + direction) % len(self.scheme))

    def next_doubtful(self) -> None:
        """Go through the doubtful points, least certain first."""
        face = self._face()
        order = [int(index) for index in np.argsort(face.confidence, kind="stable") if edits.doubtful(face)[index]]
        if not order:
            raise FacetrailError("No point of this face is doubtful.")
        self.select(self.face_index, order[(order.index(self.point) + 1) % len(order) if self.point in order else 0])

    def place(self, position: ArrayLike) -> None:
        """Pin the current point here, and go on to the next that needs a click."""
        before = self._face()
        face = edits.pin(before, [self._point()], position)
        # A face begun with clicks has no other points yet, so it is fitted even if refitting is off.
        if self.refitting or (face.pinned == face.placed).all():
            face = edits.refit(face, before, self._page().image, self.fitter)
        if face.placed.all() and not face.accepted:
            self._store_new(face, [other for other in self._page().faces if other is not before])
        else:
            self._store_face(face)
            self._select_face(self.face_index)

    def toggle_hidden(self) -> None:
        """Hiding a point that waits for a click skips it."""
        skipping = self.placing
        self._store_face(edits.toggle_hidden(self._face(), self._point()))
        if skipping:
            self._select_face(self.face_index)

    def unpin(self) -> None:
        before = self._face()
        self._store_face(self._refitted(edits.unpin(before, self._point()), before))

    def drag(self, indices: Sequence[int] | None, offset: Points) -> None:
        """Show these points, or the whole face, moved by `offset` from where the drag began. `drop` saves it."""
        self.history.require_writable()
        start = self._dragged_from = self._dragged_from or self._page()
        before = start.faces[self.face_index]
        if indices is None:
            face = edits.shift(before, offset)
        else:
            face = self._refitted(edits.pin(before, indices, before.points[list(indices)] + offset), before)
        self.page = replace(start, faces=self._faces_with(face))
        self.changed.emit()

    def drop(self) -> None:
        if self.dragging:
            self._store(self._page().faces)

    def _page(self) -> Page:
        if self.page is None:
            raise FacetrailError("No picture is open: add photos or a video first.")
        return self.page

    def _face(self) -> AnnotatedFace:
        if not self._page().faces:
            raise FacetrailError("This picture has no face yet: start one from a box or from clicks.")
        return self._page().faces[self.face_index]

    def _point(self) -> int:
        if self.point is None:
            raise FacetrailError("Click a point first.")
        return self.point

    def _key(self) -> str:
        return self.page.annotation.key if self.page else ""

    def _faces_with(self, face: AnnotatedFace) -> tuple[AnnotatedFace, ...]:
        faces = self._page().faces
        return (*faces[: self.face_index], face, *faces[self.face_index + 1 :])

    def _refitted(self, face: AnnotatedFace, before: AnnotatedFace) -> AnnotatedFace:
        return edits.refit(face, before, self._page().image, self.fitter) if self.refitting else face

    def _store_face(self, face: AnnotatedFace) -> None:
        self._store(self._faces_with(face))

    def _store(self, faces: Sequence[AnnotatedFace]) -> None:
        page = self.page = self._dragged_from or self._page()
        self._dragged_from = None
        annotation = replace(page.annotation, faces=tuple(faces))
        try:
            self.history.apply(Change(page.annotation, annotation), page.image)
            self.page = Page(annotation, page.image, tuple(faces))
            self.face_index = max(0, min(self.face_index, len(faces) - 1))
        finally:
            self.changed.emit()

    def _store_new(self, face: AnnotatedFace, others: Sequence[AnnotatedFace]) -> None:
        """A face that a person has started takes the place of an untouched prediction under it."""
        kept = [
            other
            for other in others
            if other.placed.any() and not (other.status is Status.PREDICTED and edits.overlaps(face, other))
        ]
        self._store([*kept, face])
        self._select_face(len(kept))

    def _add(self, annotation: Annotation, image: Image, faces: Sequence[Face]) -> str:
        self.history.require_writable()
        if any(len(face.points) != len(self.scheme) for face in faces):
            faces = ()  # from a model of another scheme: the picture is still worth having
        if annotation.key not in self.project:  # labels that it already has stay as they are
            predicted = [prediction(face, self.fitter.digest) for face in faces]
            if predicted and self.fitter.model:
                # A tracker may have been told to follow one face; the others must not train as background.
                found = self.fitter.predict(image)
                predicted += [face for face in found if not any(edits.overlaps(face, other) for other in predicted)]
            annotation = replace(annotation, faces=tuple(predicted) or None)
            if self.project.add(annotation, image):
                self.catalogue.put(Entry.of(annotation))
        return annotation.key

    def _show(self, page: Page) -> None:
        self.page, self._dragged_from = page, None
        self._select_face(next((index for index, face in enumerate(page.faces) if not face.accepted), 0))

    def _select_face(self, index: int) -> None:
        self.face_index = index
        face = self.face
        if face is None or face.accepted:
            self.select(index, None)
            return
        # A skipped anchor leaves nothing to fit from, so then every point takes a click.
        order = (*self.fitter.clicks, *range(len(self.scheme)))
        self.select(index, next((point for point in order if not (face.placed[point] or face.hidden[point])), None))

    def _step_to(self, entry: Entry) -> None:
        try:
            self.open(entry.key)
        except FacetrailError:
            self.catalogue.put(replace(entry, state=State.DAMAGED))  # so that the next step passes it
            raise

    def _revisit(self, annotation: Annotation) -> None:
        self._learn_mean()
        if self.page is None or self.page.annotation.key != annotation.key:
            self.open(annotation.key)
            return
        self.page, self._dragged_from = self.pages.fitted(annotation, self.page.image, self.fitter), None
        self.face_index = max(0, min(self.face_index, len(self.page.faces) - 1))
        if self.face is not None and self.face.placed.all():
            self.changed.emit()
        else:
            self._select_face(self.face_index)

    def _leave(self, key: str) -> None:
        self.page = None
        self.select(0, None)
        self._learn_mean()
        for entry in (self.catalogue.after(key) + self.catalogue.before(key) + self.catalogue.entries)[:1]:
            self.open(entry.key)

    def _previous_faces(self) -> list[AnnotatedFace]:
        annotation = self._page().annotation
        for entry in self.catalogue.before(annotation.key):
            if entry.state in (State.DONE, State.STARTED):
                earlier = self.project.read(entry.key)
                if earlier.faces and earlier.video == annotation.video:
                    return [face for face in earlier.faces if face.placed.any()]
        if annotation.video and annotation.frame:
            return list(self.pages.frame(annotation.video, annotation.frame - 1, self.fitter).faces)
        return []

    def _make_fitter(self) -> Fitter:
        try:
            model, self.model_problem = project_model(self.project), None
        except FacetrailError as error:  # the labels matter more than the model, so the project still opens
            model, self.model_problem = None, str(error)
        return ModelFitter(model) if model else self._mean_fitter()

    def _learn_mean(self) -> None:
        if self.fitter.model is None:
            self.fitter = self._mean_fitter()

    def _mean_fitter(self) -> MeanFitter:
        keys = [entry.key for entry in self.catalogue.entries if entry.state in (State.DONE, State.STARTED)]
        annotations = map(self.project.read, keys[:MEAN_OF])
        done = [
            (face.points, size)
            for annotation in annotations
            for face in annotation.faces or ()
            if face.accepted and box_around(face.points)[2] > 0 and (size := self.pages.size(annotation))
        ]
        return MeanFitter(self.scheme, done)
