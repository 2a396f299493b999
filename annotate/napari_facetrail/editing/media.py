"""Adding photos, videos and folders of them to a project."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from facetrail.errors import FacetrailError
from facetrail.video.inputs import MEDIA_SUFFIXES
from facetrail.video.reader import Video
from facetrail_training.labels.project import Project, digest_of, files_under, make_key
from napari_facetrail.editing.progress import Progress


@dataclass
class Added:
    keys: list[str] = field(default_factory=list)
    repeats: int = 0
    problems: list[str] = field(default_factory=list)

    def summary(self) -> str:
        repeats = f", and left out {self.repeats} that the project already has" if self.repeats else ""
        return f"Added {len(self.keys)}{repeats}."


def add_media(project: Project, paths: Sequence[Path], progress: Progress) -> Added:
    """A file that cannot be read is reported, and does not stop the others."""
    added = Added()
    files = []
    for path in paths:
        found = _media_in(path, project) if path.is_dir() else [path]
        files += found
        if not found:
            added.problems.append(f"{path}: has no photos or videos")
    known = set(map(digest_of, [*project.keys(), *project.videos()]))
    for done, path in enumerate(files):
        progress("Adding", done, len(files))
        try:
            key = _add_file(project, path, known)
        except FacetrailError as error:
            added.problems.append(str(error))
            continue
        if digest_of(key) in known:
            added.repeats += 1
        else:
            added.keys.append(key)
            known.add(digest_of(key))
    return added


def _add_file(project: Project, path: Path, known: set[str]) -> str:
    with Video(path) as video:
        if not video.is_photo:
            return project.add_video(path)
    key = make_key(path.stem, path.read_bytes())
    if digest_of(key) not in known or key in project:  # the second brings back pixels that went missing
        project.add(project.copy_photo(path))
    return key


def _media_in(folder: Path, project: Project) -> list[Path]:
    return [path for path in files_under(folder.resolve(), *MEDIA_SUFFIXES) if not path.is_relative_to(project.folder)]
