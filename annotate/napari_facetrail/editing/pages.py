"""Fetching a picture or a video's frame, with its faces fitted."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail.video.photo import read_photo
from facetrail_training.labels.project import Project, frame_sheet
from facetrail_training.labels.sheet import Sheet, SheetFace, Standing
from napari_facetrail.editing import edits
from napari_facetrail.editing.fitter import Fitter
from napari_facetrail.editing.videos import Videos, frame_pixels


@dataclass(frozen=True, eq=False)
class Page:
    """A sheet as stored, its RGB picture, and the faces to show on it."""

    sheet: Sheet
    image: Image
    faces: tuple[SheetFace, ...]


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
        # The sheet is read again, because an undo or git may have changed it meanwhile.
        page, sheet = future.result(), self._project.read(key)
        if sheet.faces is None and page.sheet.faces is None:
            return replace(page, sheet=sheet)
        return self.fitted(sheet, page.image, fitter)

    def frame(self, video: str, index: int, fitter: Fitter) -> Page:
        seeker = self.videos.opening(video).result()
        sheet = frame_sheet(video, self._project.videos()[video].name, index)
        if sheet.key in self._project:
            return self.picture(sheet.key, fitter)
        return self.fitted(sheet, frame_pixels(seeker, index), fitter)

    def fitted(self, sheet: Sheet, image: Image, fitter: Fitter) -> Page:
        """Predict where nothing is stored, and renew stored predictions that came from another model."""
        self._sizes[sheet.key] = image.shape[1], image.shape[0]
        if sheet.faces is None:
            return Page(sheet, image, fitter.predict(image))
        faces = tuple(
            replace(edits.refit(face, face, image, fitter), model=fitter.digest)
            if face.standing is Standing.PREDICTED and face.model != fitter.digest
            else face
            for face in sheet.faces
        )
        return Page(sheet, image, faces)

    def size(self, sheet: Sheet) -> tuple[int, int] | None:
        """Width and height, or None if the picture cannot be read."""
        if sheet.key not in self._sizes:
            try:
                height, width = read_photo(self._project.picture_path(sheet), grey=True).shape
            except FacetrailError:
                return None
            self._sizes[sheet.key] = width, height
        return self._sizes[sheet.key]

    def _load(self, key: str, fitter: Fitter) -> Page:
        sheet = self._project.read(key)
        return self.fitted(sheet, read_photo(self._project.picture_path(sheet)), fitter)
