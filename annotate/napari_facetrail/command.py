"""`facetrail annotate`."""

from pathlib import Path
from typing import Annotated

import typer

from facetrail.errors import FacetrailError, import_extra


def annotate(
    project: Annotated[Path, typer.Argument(help="The project's folder; it is made if it is new or empty.")],
    media: Annotated[
        list[Path] | None, typer.Argument(help="Photos, videos or folders to add, or a tracks file to review.")
    ] = None,
    scheme: Annotated[Path | None, typer.Option(help="A new project's landmarks; face87 by default.")] = None,
) -> None:
    """Label pictures in napari by correcting a fit."""
    napari = import_extra("napari", "annotate")
    from facetrail.model.scheme import read_scheme
    from napari_facetrail.display import explaining_abort, require_qt
    from napari_facetrail.editing.document import open_project

    if project.is_file():
        raise FacetrailError(f"{project}: is a file; name a project folder first, then the media")
    for path in media or ():
        if not path.exists():
            raise FacetrailError(f"{path}: no such file or folder")
    require_qt()
    from napari.qt import get_qapp

    from napari_facetrail.window.workbench import launch

    with explaining_abort("It needs a desktop or ssh -X, and the libraries that docs/labelling.md lists."):
        get_qapp()
    launch(open_project(project, read_scheme(scheme) if scheme else None), media or [])
    napari.run()
