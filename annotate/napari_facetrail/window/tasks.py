"""The long work that a window starts, and what it does with each result."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from facetrail.errors import FacetrailError
from napari_facetrail.editing.catalogue import State
from napari_facetrail.editing.check import Finding, check_labels
from napari_facetrail.editing.document import Document
from napari_facetrail.editing.media import Added, add_media
from napari_facetrail.editing.progress import Progress
from napari_facetrail.editing.review import TRACK_SUFFIXES, Review, VideoNotFound
from napari_facetrail.editing.suggest import suggest_frames
from napari_facetrail.editing.training import train_project
from napari_facetrail.window import dialogs

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

PROBLEMS_SHOWN = 3


def add(bench: Workbench, paths: Sequence[Path]) -> None:
    """Add media to the project. A tracks file among them opens for review."""
    tracks = [path for path in paths if path.suffix.lower() in TRACK_SUFFIXES]
    media = [path for path in paths if path not in tracks]
    if len(tracks) > 1:
        raise FacetrailError("Tracks are reviewed one file at a time.")
    if not media:
        for path in tracks:
            review(bench, path)
        return
    document = _writable(bench)

    def show(added: Added) -> None:
        if added.keys:
            bench.go_to(added.keys[0])
        unshown = len(added.problems) - PROBLEMS_SHOWN
        lines = [
            added.summary(),
            *added.problems[:PROBLEMS_SHOWN],
            *[f"{unshown} more cannot be read."] * (unshown > 0),
        ]
        bench.say("\n".join(lines), is_problem=bool(added.problems))
        add(bench, tracks)

    bench.in_background("Adding", partial(add_media, document.project, media), show)


def suggest(bench: Workbench) -> None:
    document = _writable(bench)
    video = document.page.annotation.video if document.page else None
    if video is None:
        raise FacetrailError("Choose a video in the list first.")

    def show(count: int) -> None:
        bench.say(f"Added {count} frames to the list." if count else "No frame differs from those already in the list.")

    stored = [frame for frame, _ in document.catalogue.frames_of(video)]
    work = partial(suggest_frames, document.project, video, stored, document.fitter)
    bench.in_background("Suggesting frames", work, show)


def train(bench: Workbench) -> None:
    document = _writable(bench)
    if not document.catalogue.counts().keys() & {State.DONE, State.STARTED}:
        raise FacetrailError("Only accepted faces train, and there are none yet.")

    def use(findings: str) -> None:
        document.reload_model()
        if document.model_problem:
            raise FacetrailError(document.model_problem)
        bench.say(f"Trained {document.project.model_path}. It now fits the pictures that are left.\n{findings}")

    bench.in_background("Training", partial(train_project, document.project), use)


def check(bench: Workbench) -> None:
    def show(findings: list[Finding]) -> None:
        bench.checked.emit(findings)
        bench.say("Click a finding to go to its point." if findings else "No accepted face stands out.")

    bench.in_background("Checking labels", partial(check_labels, bench.require_document().project), show)


def review(bench: Workbench, tracks: Path, video: Path | None = None) -> None:
    def read(_progress: Progress) -> Review | None:
        try:
            return Review(tracks, video)
        except VideoNotFound:
            return None

    def show(opened: Review | None) -> None:
        if opened:
            bench.set_review(opened)
        elif found := dialogs.choose_video(bench.window, tracks):
            review(bench, tracks, found)
        else:
            raise FacetrailError(f"{tracks}: its video cannot be found")

    bench.show_panels()
    bench.in_background("Reading tracks", read, show)


def _writable(bench: Workbench) -> Document:
    document = bench.require_document()
    document.history.require_writable()
    return document
