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
from napari_facetrail.editing.fitter import shipped_model_for
from napari_facetrail.editing.progress import Progress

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
    from facetrail_training.evaluation.trial import try_model
    from facetrail_training.labels.checks import check_coverage, check_labels
    from facetrail_training.labels.complete_scheme import complete_scheme
    from facetrail_training.labels.read import read_labels
    from facetrail_training.publishing import ModelOutput
    from facetrail_training.train import train

    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    logging.getLogger("facetrail_training").addHandler(warnings)
    _report(progress=["Reading labels", 0, 0])
    # Always from the shipped model, never the last one: a label that was withdrawn must leave no trace.
    base = shipped_model_for(project.scheme)
    labels = check_labels(read_labels([project.folder], (base or project).scheme), str(project.folder))
    if base is None:
        check_coverage(labels, str(project.folder))
    destination = ModelOutput(project.model_path, labels)
    model = train(complete_scheme(labels), base=base, progress=lambda *state: _report(progress=state))
    trial = try_model(model, labels, lambda *state: _report(progress=state))
    if not trial.passed:
        raise FacetrailError(f"{project.model_path} is not written, since the model does not work. {trial}")
    _report(findings="\n".join([str(trial), *(record.getMessage() for record in warnings.buffer)]))
    destination.publish(model, move_aside=True)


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
