"""DeepLabCut's labels: `labeled-data/VIDEO/CollectedData_SCORER.csv`."""

import csv
import io
import re
from itertools import product
from pathlib import Path

import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.tracks.csv import Line, read_head
from facetrail.tracks.deeplabcut import SCENE
from facetrail.tracks.writer import FORMULA_STARTS, format_header
from facetrail_training.labels.complete_scheme import scheme_named
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.pictures import locate_pictures, picture_name
from facetrail_training.labels.project import files_under

BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


def tables_under(folder: Path) -> list[Path]:
    return [path for path in files_under(folder, ".csv") if path.name.lower().startswith("collecteddata")]


def is_deeplabcut_labels(path: Path) -> bool:
    """DeepLabCut's tracks have the same header rows, but with a likelihood for each point."""
    header = _header(path)
    return "coords" in header and "likelihood" not in map(str.lower, header["coords"].cells)


def _header(path: Path) -> dict[str, Line]:
    lines = {line.cells[0].lower(): line for line in reversed(read_head(path))}
    return {name: lines[name] for name in ("individuals", "bodyparts", "coords") if name in lines}


def read_deeplabcut(path: Path) -> Labels:
    lines = _header(path)
    if not {"bodyparts", "coords"} <= lines.keys():
        raise FacetrailError(f"{path}: not DeepLabCut labels in UTF-8: no rows start with 'bodyparts' and 'coords'")
    header, last, content = {name: line.cells for name, line in lines.items()}, lines["coords"], path.read_bytes()
    try:
        skipped, text = len(content[: last.end].decode().splitlines()), content[last.end :].decode()
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=last.delimiter, skipinitialspace=True)
        rows = {
            line: [cell.strip() for cell in row] for line, row in enumerate(reader, skipped + 1) if "".join(row).strip()
        }
    except UnicodeDecodeError as error:
        raise FacetrailError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise FacetrailError(f"{path}: not DeepLabCut labels: {error}") from error

    parts, columns = _columns(header, path)
    width = len(header["coords"])
    name_cells = next(column for column, cell in enumerate(header["coords"]) if cell.lower() in ("x", "y"))
    if rows and not text.endswith(("\n", "\r")) and len(rows[max(rows)]) < width:
        raise FacetrailError(f"{path}: is cut off in line {max(rows)}")

    values = _numbers(rows, columns[columns >= 0].tolist(), width, path)
    names = ["/".join(cell for cell in row[:name_cells] if cell) for row in rows.values()]
    pictures = []
    for picture, row_values in zip(locate_pictures(path, names), values, strict=True):
        shapes = np.where(columns >= 0, row_values[columns], np.nan)
        shapes[np.isnan(shapes).any(axis=2)] = np.nan
        faces = tuple(LabelledFace.visible(points) for points in shapes if not np.isnan(points).all())
        pictures.append(LabelledPicture(picture, faces, exhaustive=bool(faces)))
    return Labels(scheme_named(path.stem, parts, path), tuple(pictures))


def _columns(header: dict[str, list[str]], path: Path) -> tuple[list[str], np.ndarray]:
    """The parts' names, and where their coordinates are: (individuals, parts, 2), -1 for none."""
    axes = [cell.lower() for cell in header["coords"]]
    if "likelihood" in axes:
        raise FacetrailError(f"{path}: holds DeepLabCut's predictions; its labels are in CollectedData_*.csv")
    owners, names = header.get("individuals", [""] * len(axes)), header.get("bodyparts", [])
    places: dict[tuple[str, str, str], int] = {}
    for column, (owner, name, axis) in enumerate(zip(owners, names, axes, strict=False)):
        if axis not in ("x", "y") or (owner == SCENE and set(owners[1:]) - {SCENE, ""}):
            continue
        if places.setdefault((owner, name, axis), column) != column:
            raise FacetrailError(f"{path}: has two {axis} columns for {name!r}")
    if not places or any((owner, name, axis) not in places for (owner, name, _), axis in product(places, "xy")):
        raise FacetrailError(f"{path}: not DeepLabCut labels: each of the 'bodyparts' needs an x and a y column")
    individuals, parts = (list(dict.fromkeys(place[level] for place in places)) for level in (0, 1))
    columns = [places.get(place, -1) for place in product(individuals, parts, "xy")]
    return parts, np.reshape(columns, (len(individuals), len(parts), 2))


def _numbers(rows: dict[int, list[str]], wanted: list[int], width: int, path: Path) -> np.ndarray:
    """(rows, width), NaN in blank cells and in columns that are not wanted."""
    values = np.full((len(rows), width), np.nan)
    cells = [[(column, row[column]) for column in wanted if column < len(row)] for row in rows.values()]
    # Beside decimal commas, a point could only group thousands.
    decimal_comma = any("," in cell for row in cells for _, cell in row)
    for index, (line, row) in enumerate(rows.items()):
        if any(row[width:]):
            raise FacetrailError(f"{path}: line {line} has {len(row)} cells, but the header has {width}")
        for column, cell in cells[index]:
            if cell.lower() in BLANKS:
                continue
            if decimal_comma and "." in cell:
                raise FacetrailError(f"{path}: line {line} has {cell!r:.40}, but commas are also used in numbers")
            try:
                values[index, column] = float(cell.replace(",", "."))
            except ValueError:
                raise FacetrailError(f"{path}: line {line} has {cell!r:.40} where a coordinate should be") from None
    return values


def project_root(path: Path) -> Path | None:
    """The DeepLabCut project in whose `labeled-data` this table lies, if any."""
    above = path.resolve().parent.parent
    return above.parent if above.name == "labeled-data" else None


def write_deeplabcut(labels: Labels, path: Path) -> None:
    most = max((len(picture.faces) for picture in labels.pictures), default=1) or 1
    places = list(product(range(1, most + 1), labels.scheme.points, "xy"))
    scorer = re.fullmatch(r"CollectedData_(\w.*)", path.stem)
    header = [
        ["scorer", *(scorer[1] if scorer else "facetrail" for _ in places)],
        ["individuals", *(f"individual{number}" for number, _, _ in places)],
        ["bodyparts", *(part for _, part, _ in places)],
        ["coords", *(axis for _, _, axis in places)],
    ]
    if most == 1:
        del header[1]
    rows = []
    for picture in labels.pictures:
        name = picture_name(picture.path, project_root(path) or path.parent)
        values = [value for face in picture.faces for value in face.points.ravel().tolist()]
        cells = ["" if np.isnan(value) else repr(round(value, 6)) for value in values]
        rows.append([f"./{name}" if name.startswith(FORMULA_STARTS) else name, *cells])
        rows[-1] += [""] * (len(places) - len(cells))
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(format_header(names).decode() for names in header)
        csv.writer(file, lineterminator="\n").writerows(rows)
