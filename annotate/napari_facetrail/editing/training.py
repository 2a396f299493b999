"""Training a project's model in a process of its own, so that labelling stays smooth and cancelling is immediate."""

import json
import logging.handlers
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from facetrail.errors import FacetrailError
from facetrail_training.labels.project import Project
from facetrail_training.work import Progress
from napari_facetrail.editing.edits import shipped_model_for

POLL_SECONDS = 0.1


def train_project(project: Project, progress: Progress) -> str:
    """Write the project's model and return what training found, or leave the one that it has."""
    # -P, or a file in the user's current folder could stand in for a module.
    command = [sys.executable, "-P", "-m", __name__, str(project.folder)]
    latest: dict = {"progress": ["Starting", 0, 0]}
    with (
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as reader,
    ):

        def listen() -> None:
            for line in process.stdout or ():
                latest.update(json.loads(line))

        listening = reader.submit(listen)
        try:
            while wait([listening], POLL_SECONDS).not_done:
                progress(*latest["progress"])
            listening.result()
            process.wait()
        finally:
            process.kill()
    if process.returncode:
        raise FacetrailError(latest.get("error", f"Training ended with status {process.returncode}; see the terminal."))
    return latest["findings"]


def _train(project: Project) -> None:
    from facetrail_training.settings import Settings
    from facetrail_training.workflow import train_on_files

    lines: list[str] = []
    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    logging.getLogger("facetrail_training").addHandler(warnings)
    _report(progress=["Reading labels", 0, 0])
    train_on_files(
        [project.folder],
        project.model_path,
        Settings(),
        # Always the shipped model, never the last one: a label that was withdrawn must leave no trace.
        base=shipped_model_for(project.scheme),
        scheme=project.scheme,
        progress=lambda *state: _report(progress=state),
        say=lines.append,
        move_aside=True,
    )
    _report(findings="\n".join([lines[-1], *(record.getMessage() for record in warnings.buffer)]))


def _report(**fields: object) -> None:
    """If the window has gone, this fails, and so ends the training."""
    print(json.dumps(fields, default=int) + "\n", end="", flush=True)  # in one piece, as several threads report


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        _train(Project(Path(sys.argv[1])))
    except FacetrailError as error:
        _report(error=str(error))
        sys.exit(1)
