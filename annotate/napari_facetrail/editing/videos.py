"""A project's videos, opened in the background: counting the frames of a long one can take a while."""

import threading
from concurrent.futures import Future

from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail.video.seek import FrameSeeker
from facetrail_training.labels.project import Project, digest_of, video_key

KEPT_OPEN = 3  # each holds its recent frames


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
