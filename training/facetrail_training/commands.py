"""`facetrail train` and `facetrail evaluate`. Heavy imports wait inside them, so that `--help` is quick."""

import json
import os
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from facetrail.cli.options import ModelOption, with_settings
from facetrail.cli.terminal import say
from facetrail.errors import FacetrailError, import_extra, reporting
from facetrail.stages.settings import TrackerSettings

LabelsArgument = Annotated[
    list[Path],
    Argument(
        metavar="LABELS...",
        help="Project folders, COCO .json, dlib .xml, DeepLabCut .csv or folders of .pts files, in any mix.",
    ),
]


def train(
    paths: LabelsArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.npz", help="The model file to write.")],
    base: Annotated[
        str | None, Option(metavar="MODEL", help="Adapt this model, or face87, the shipped one, to a few faces.")
    ] = None,
    scheme: Annotated[
        str | None, Option(metavar="FILE", help="The points' names, curves and mirror pairs; or face87 or face68.")
    ] = None,
    validate: Annotated[
        float | None, Option(metavar="FRACTION", help="Hold this share of the pictures back, and report their error.")
    ] = None,
    method: Annotated[
        Literal["default", "paper"], Option(help="'paper' is the published method, without our additions.")
    ] = "default",
    effort: Annotated[float, Option(help="Scales the number of augmented samples, and so the time.")] = 1.0,
    mirror: Annotated[bool, Option(help="Also learn from mirror images, if the scheme names the pairs.")] = True,
    detector: Annotated[
        bool | None, Option(help="Train a detector too. [default: unless the object fills its pictures]")
    ] = None,
    seed: Annotated[int, Option(help="The same labels and seed give the same model.")] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model that was made from other labels.")] = False,
) -> None:
    """Train a model on labelled pictures."""
    from facetrail.align.model import load_model
    from facetrail_training.evaluation.evaluate import evaluate as evaluate_model
    from facetrail_training.evaluation.summary import print_table, summarise
    from facetrail_training.labels.complete_scheme import load_scheme
    from facetrail_training.settings import Settings
    from facetrail_training.terminal import showing_progress, showing_warnings
    from facetrail_training.workflow import train_on_files

    began = time.monotonic()
    settings = Settings(method=method, seed=seed, mirror=mirror, detector=detector, effort=effort)
    if base and scheme:
        raise FacetrailError("with a base model, the scheme cannot be chosen: it is the base's")
    _prepare_output(output, ".npz")
    base_model = load_model(base) if base else None
    with showing_warnings(), showing_progress() as progress:
        model, output, held_back = train_on_files(
            paths,
            output,
            settings,
            base=base_model,
            scheme=load_scheme(scheme) if scheme else None,
            progress=progress,
            say=say,
            validate=validate,
            overwrite=overwrite,
        )
    say(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB) in {time.monotonic() - began:.0f} s")
    if held_back:
        say(f"On the {len(held_back.pictures)} picture(s) held back:")
        print_table(summarise(evaluate_model(model, held_back, seed=seed)))
        if base_model:
            before = summarise(evaluate_model(base_model, held_back, seed=seed))["mean"]
            print(f"The base model's mean on them is {before:.2f}.")


@with_settings(TrackerSettings, "min_face")
def evaluate(
    paths: LabelsArgument,
    model: ModelOption = None,
    start: Annotated[
        Literal["box", "anchors", "detector"],
        Option("--start", "--from", help="Start each fit from a rough box, the labelled anchors, or detection."),
    ] = "box",
    by_point: Annotated[bool, Option("--by-point", help="List every point in the table.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print all figures as JSON in place of the table.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with the error curve and the worst faces.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Draws the rough boxes.")] = 0,
    **options: Any,
) -> None:
    """Measure a model's error on labelled pictures."""
    from facetrail.align.model import load_model
    from facetrail_training.evaluation.evaluate import evaluate as evaluate_model
    from facetrail_training.evaluation.report import write_report
    from facetrail_training.evaluation.summary import print_table, summarise
    from facetrail_training.labels.checks import check_labels
    from facetrail_training.labels.read import name_of, read_labels
    from facetrail_training.terminal import showing_progress, showing_warnings

    if report:
        import_extra("jinja2", "analysis")
        _prepare_output(report, ".html", ".htm")
    loaded, source = load_model(model), name_of(paths)
    with showing_warnings():
        labels = check_labels(read_labels(paths, loaded.scheme), source, loaded.shape.mean)
    with showing_progress() as progress:
        evaluation = evaluate_model(loaded, labels, start, seed=seed, progress=progress, **options)
    summary = summarise(evaluation)
    if as_json:
        print(json.dumps({"labels": list(map(str, paths)), "model": loaded.digest, "seed": seed} | summary, indent=1))
    else:
        print_table(summary, by_point)
    if report:
        write_report(evaluation, report, f"{model.name if model else 'face87'} on {name_of([p.name for p in paths])}")
        say(f"Wrote {report}")


def _prepare_output(path: Path, *suffixes: str) -> None:
    """Fail before the work, not after it. The suffix keeps a slip on the command line from replacing labels."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise FacetrailError(f"{path}: expected the name of a file that ends in {suffixes[0]}")
    with reporting(path, "written"):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise FacetrailError(f"{path}: cannot be written: its folder is read-only")
