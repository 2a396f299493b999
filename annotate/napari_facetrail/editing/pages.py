"""Fetching a picture or a video's frame, with its faces fitted."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail.video.photo import read_photo
from facetrail.video.seek import FrameSeeker
from facetrail_training.labels.project import (
    AnnotatedFace,
    Annotation,
    Project,
    Status,
    digest_of,
    frame_annotation,
    video_key,
)
from napari_facetrail.editing import edits
from napari_facetrail.editing.edits import Fitter

KEPT_OPEN = 3  # each holds its recent frames


@dataclass(frozen=True, eq=False)
class Page:
    """An annotation as stored, its RGB picture, and the faces to show on it."""

    annotation: Annotation
    image: Image
    faces: tuple[AnnotatedFace, ...]


class Pages:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.videos = Videos(project)
        self._sizes: dict[str, tuple[int, int]] = {}
        self._worker = ThreadPoolExecutor(1)
        self._prepared: dict[tuple[str, Fitter], Future[Page]] = {}

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self.videos.close()

    def prepare(self, keys: Iterable[str], fitter: Fitter) -> None:
        """Start on the pictures that are likely to be wanted next."""
        wanted = [(key, fitter) for key in keys]
        for stale in self._prepared.keys() - wanted:
            self._prepared.pop(stale).cancel()
        for each in wanted:
            if each not in self._prepared:
                self._prepared[each] = self._worker.submit(self._load, *each)

    def picture(self, key: str, fitter: Fitter) -> Page:
        future = self._prepared.pop((key, fitter), None)
        if future is None or future.exception():
            return self._load(key, fitter)
        # The annotation is read again, because an undo or git may have changed it meanwhile.
        page, annotation = future.result(), self._project.read(key)
        if annotation.faces is None and page.annotation.faces is None:
            return replace(page, annotation=annotation)
        return self.fitted(annotation, page.image, fitter)

    def frame(self, video: str, index: int, fitter: Fitter) -> Page:
        seeker = self.videos.opening(video).result()
        annotation = frame_annotation(video, self._project.videos()[video].name, index)
        if annotation.key in self._project:
            return self.picture(annotation.key, fitter)
        return self.fitted(annotation, frame_pixels(seeker, index), fitter)

    def fitted(self, annotation: Annotation, image: Image, fitter: Fitter) -> Page:
        """Predict where nothing is stored, and renew stored predictions that came from another model."""
        self._sizes[annotation.key] = image.shape[1], image.shape[0]
        if annotation.faces is None:
            return Page(annotation, image, fitter.predict(image))
        faces = tuple(
            replace(edits.refit(face, face, image, fitter), model=fitter.digest)
            if face.status is Status.PREDICTED and face.model != fitter.digest
            else face
            for face in annotation.faces
        )
        return Page(annotation, image, faces)

    def size(self, annotation: Annotation) -> tuple[int, int] | None:
        """Width and height, or None if the picture cannot be read."""
        if annotation.key not in self._sizes:
            try:
                height, width = read_photo(self._project.picture_path(annotation), grey=True).shape
            except FacetrailError:
                return None
            self._sizes[annotation.key] = width, height
        return self._sizes[annotation.key]

    def _load(self, key: str, fitter: Fitter) -> Page:
        annotation = self._project.read(key)
        return self.fitted(annotation, read_photo(self._project.picture_path(annotation)), fitter)


def open_video(project: Project, key: str) -> FrameSeeker:
    path = project.videos().get(key)
    if path is None or not path.is_file():
        raise FacetrailError(f"{path or key}: the video is not there; add it again from where it is now")
    if digest_of(video_key(path)) != digest_of(key):
        raise FacetrailError(f"{path}: is no longer the video that was added; add it again")
    return FrameSeeker(path)


def frame_pixels(seeker: FrameSeeker, index: int) -> Image:
    picture = seeker[index].picture
    assert picture is not None
    return picture.rgb()


class Videos:
    """A project's videos, opened in the background: counting the frames of a long one can take a while."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._openings: dict[str, Future[FrameSeeker]] = {}

    def close(self) -> None:
        self._keep(0)

    def opening(self, key: str, retry: bool = True) -> Future[FrameSeeker]:
        future = self._openings.pop(key, None)
        if future is None or (retry and future.done() and future.exception()):
            future = Future()
            # Not an executor's thread, for which the process would wait when it exits.
            threading.Thread(target=self._open, args=(key, future), daemon=True).start()
        self._openings[key] = future
        self._keep(KEPT_OPEN)
        return future

    def _open(self, key: str, future: Future[FrameSeeker]) -> None:
        try:
            future.set_result(open_video(self._project, key))
        except Exception as error:
            future.set_exception(error)

    def _keep(self, count: int) -> None:
        while len(self._openings) > count:
            self._openings.pop(next(iter(self._openings))).add_done_callback(_close)


def _close(future: Future[FrameSeeker]) -> None:
    if not future.exception():
        future.result().close()
