"""A recording: the clean video and its tracks, frame for frame."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from facetrail.atomic import Placement, publish, staging
from facetrail.errors import FacetrailError
from facetrail.stages.live.session import Session
from facetrail.stages.measure import measure_names
from facetrail.tracks.record import Record, Source, write_record
from facetrail.tracks.writer import TrackWriter
from facetrail.video.frame import Frame
from facetrail.video.recorder import Recorder

_SUFFIXES = (".mkv", ".csv", ".json")
QUEUED = 8  # frames waiting for the encoder; few enough to finish within a moment of Ctrl-C


class Recording:
    """Writes live-DATE-TIME.mkv, .csv and .json in `folder`, in a thread, so that encoding adds no latency.

    The table numbers and times the frames as the video does: a dropped frame is a longer step in `time`.
    """

    def __init__(self, folder: Path, session: Session, model_name: str, settings: dict[str, Any]) -> None:
        self._source, scheme = session.feed.source, session.model.scheme
        self._record = Record(
            scheme=scheme,
            model={"name": model_name, "digest": session.model.digest},
            settings={"live": self._source.name, **settings},
        )
        self._recorder: Recorder | None = None
        self._origin, self._milliseconds = 0.0, -1
        self._with_face = self.frames = 0
        self._pending: deque[Future[None]] = deque()
        self._thread = ThreadPoolExecutor(1, "facetrail-recording")
        self.path = folder
        with self._reporting():
            self.path = _claim_name(folder)
        self._tracks = TrackWriter(self.path.with_suffix(".csv"), scheme, measure_names(scheme))
        self._tracks.flush()  # so that its kernel is ready too

    def write(self, frame: Frame) -> None:
        while self._pending and (len(self._pending) >= QUEUED or self._pending[0].done()):
            self._pending.popleft().result()
        self._pending.append(self._thread.submit(self._store, frame))

    def close(self) -> None:
        self._thread.shutdown()
        with self._reporting(), ExitStack() as files:
            files.callback(self._describe if self._recorder else self._remove)
            files.callback(self._tracks.close)
            if self._recorder:
                files.callback(self._recorder.close)
            while self._pending:
                self._pending.popleft().result()

    def _store(self, frame: Frame) -> None:
        assert frame.picture
        with self._reporting():
            if self._recorder is None:
                self._recorder, self._origin = Recorder(self.path, frame.picture.size, self._source.rate), frame.time
                self._describe(finished=False)  # now, in case of a crash
            self._milliseconds = max(round((frame.time - self._origin) * 1000), self._milliseconds + 1)
            self._recorder.write(frame.picture, self._milliseconds / 1000)
        self._tracks.write(replace(frame, index=self.frames, time=self._milliseconds / 1000))
        self.frames += 1
        self._with_face += bool(frame.faces)

    def _describe(self, finished: bool = True) -> None:
        record = replace(self._record, source=Source.of(self.path))
        if finished:
            record = replace(record, frames=self.frames, frames_with_face=self._with_face)
        write_record(self.path.with_suffix(".json"), record)

    def _remove(self) -> None:
        """No frame ever came."""
        for suffix in _SUFFIXES:
            self.path.with_suffix(suffix).unlink()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FacetrailError(f"{self.path}: cannot be written: {error.strerror or error}") from error


def _claim_name(folder: Path) -> Path:
    """Publish empty files, which then grow in place, so that they can be read after a crash."""
    stem = f"live-{datetime.now():%Y%m%d-%H%M%S}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    with staging(folder / "live") as staged:
        for suffix in _SUFFIXES:
            (staged / suffix).touch()
        placements = (Placement({stem + suffix: staged / suffix for suffix in _SUFFIXES}) for stem in stems)
        return publish(staged, placements, "choose another folder")[0]
