"""The overlay, drawn from a finished table so that the two agree."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from facetrail.model.scheme import Scheme
from facetrail.stages.pipeline import ahead
from facetrail.tracks.table import TableStream
from facetrail.video.frame import Frame
from facetrail.video.overlay import OverlayWriter
from facetrail.video.reader import Video

_DECODED_AHEAD = 4  # frames; the encoder is the slower, so a longer queue would only hold pictures


def draw_overlay(
    table: TableStream, video: Video, path: Path, scheme: Scheme, hide_picture: bool = False, threads: int = 0
) -> Generator[Frame]:
    """Write the span that was tracked to `path`, and yield each frame once it is drawn.

    A damaged video gives a whole overlay of the frames that can be read, and then raises DamagedVideo.
    """
    settings = table.record.settings
    frames = _with_faces(video.frames(settings.get("start"), settings.get("end")), table)
    with (
        OverlayWriter(path, video, scheme, hide_picture, threads, table.names) as writer,
        closing(frames if threads == 1 else ahead(frames, _DECODED_AHEAD)) as decoded,
    ):
        for frame in decoded:
            writer.write(frame)
            yield frame


def _with_faces(frames: Iterator[Frame], table: TableStream) -> Generator[Frame]:
    rows = table.faces()
    row = next(rows, None)
    for frame in frames:
        faces = []
        while row and row[0] <= frame.index:
            if row[0] == frame.index:
                faces.append(row[1])
            row = next(rows, None)
        yield replace(frame, faces=faces)
