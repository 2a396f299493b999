"""DeepLabCut's CSV of predictions: written as a file per id, read with one individual or several."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme, face87
from facetrail.tracks.csv import Line, read_numbers
from facetrail.tracks.names import names_among
from facetrail.tracks.record import Record
from facetrail.tracks.table import CONFIDENCE, FACE, FIRST_POINT, FRAME, POINT_DECIMALS, Columns, TableStream, Values

MAX_FRAMES = 50_000_000  # every id has a row for each, so one mistyped frame number could fill the disk
SCENE = "single"  # the "individual" under which DeepLabCut keeps points that belong to no animal
_SCORER = "facetrail"
_COORDS = ("x", "y", "likelihood")
_PADDING_ROWS = 512


def find_header(head: list[Line]) -> list[Line]:
    """Without likelihoods the file holds labels, not tracks."""
    header = [line for line in head if line.cells[0] in ("individuals", "bodyparts", "coords")]
    scorer = [line for line in head[:1] if line.cells[0] == "scorer"]
    return scorer + header if len(header) > 1 and "likelihood" in header[-1].cells else []


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    rows = {line.cells[0]: line.cells[1:] for line in header}
    is_ours = rows.pop("scorer", [])[:1] == [_SCORER]
    if "bodyparts" not in rows or "coords" not in rows or len({len(row) for row in rows.values()}) > 1:
        raise FacetrailError("expected the header rows bodyparts and coords, of one length")
    keys = list(
        zip(rows.get("individuals", [""] * len(rows["coords"])), rows["bodyparts"], rows["coords"], strict=True)
    )
    position = {key: column for column, key in enumerate(keys, 1) if key[2] in _COORDS}
    if len(position) != sum(key[2] in _COORDS for key in keys):
        raise FacetrailError("a body part is there twice")
    individuals = list(dict.fromkeys(key[0] for key in position))
    if SCENE in individuals and len(individuals) > 1:
        individuals.remove(SCENE)
        logging.getLogger("facetrail").warning("%s: the points of %r belong to no one, and are left out", path, SCENE)
    parts = tuple(dict.fromkeys(part for who, part, _ in position if who in individuals))
    try:
        wanted = [0, *(position[who, part, coord] for who in individuals for part in parts for coord in _COORDS)]
    except KeyError as error:
        raise FacetrailError(f"the column {' '.join(error.args[0]).strip()} is missing") from None
    named = re.search(r"\.face(\d{1,9})$", path.stem)
    first_id = int(named[1]) if named and len(individuals) == 1 else 0
    columns = Columns(len(parts))

    def blocks() -> Iterator[Values]:
        for numbers in read_numbers(path, header[-1], wanted, block_bytes):
            values = columns.blank(len(numbers) * len(individuals))
            values[:, FRAME] = numbers[:, 0].repeat(len(individuals))
            points = columns.points(values)
            points[:] = numbers[:, 1:].reshape(points.shape)
            # DeepLabCut 3 fills in -1 for a point or an individual that it did not find.
            x, y, likelihood = points.transpose(2, 0, 1)
            points[(likelihood == -1) | ((x == -1) & (y == -1) & (likelihood <= 0))] = np.nan
            present = ~np.isnan(points[..., 0]).all(axis=1)
            points[~present] = np.nan
            # Some networks score a little over 1, or under 0.
            points[..., 2] = np.where(np.abs(points[..., 2]) < 2, points[..., 2].clip(0, 1), points[..., 2])
            values[present, FACE] = first_id + np.flatnonzero(present) % len(individuals)
            values[present, CONFIDENCE] = np.nan_to_num(points[present, :, 2]).mean(axis=1)
            kept = present.reshape(-1, len(individuals)).copy()
            kept[:, 0] |= ~kept.any(axis=1)
            yield values[kept.ravel()]

    known = (scheme for scheme in (record.scheme, face87()) if scheme is not None and scheme.points == parts)
    # DeepLabCut's own individuals are mostly placeholders, such as individual1.
    names = names_among(enumerate(individuals, first_id)) if is_ours else None
    return TableStream(columns, blocks(), replace(record, scheme=next(known, Scheme("deeplabcut", parts))), names or {})


def write(stream: TableStream, path: Path) -> list[Path]:
    """clip.csv stands for clip.face0.csv, clip.face1.csv and so on.

    Each has a row for every frame from 0, since readers take a row's position for its frame number.
    """
    from facetrail.tracks.writer import format_header, format_rows  # readers need not wait for numba

    count, scheme = stream.columns.point_count, stream.record.scheme
    parts = [f"point_{index}" for index in range(count)] if scheme is None else scheme.points
    decimals = np.array([0] + [POINT_DECIMALS] * 3 * count)
    written: dict[int, int] = {}  # the number of rows in each id's file

    def path_of(face: int) -> Path:
        return path.with_name(f"{path.stem}.face{face}{path.suffix}")

    def header(face: int) -> Iterator[list[str]]:
        yield ["scorer", *[_SCORER] * 3 * count]
        if face in stream.names:
            yield ["individuals", *[stream.names[face]] * 3 * count]
        yield ["bodyparts", *(part for part in parts for _ in _COORDS)]
        yield ["coords", *_COORDS * count]

    def extend(face: int, values: Values, end: int) -> None:
        """Bring a file up to frame `end`. It is opened anew each time, as a crowd has more ids than we have handles."""
        frames = values[:, FRAME].astype(int)
        with path_of(face).open("ab" if face in written else "wb") as file:
            if face not in written:
                file.writelines(map(format_header, header(face)))
            for start in range(written.get(face, 0), end, _PADDING_ROWS):
                rows = np.full((min(_PADDING_ROWS, end - start), len(decimals)), np.nan)
                rows[:, 0] = np.arange(start, start + len(rows))
                inside = slice(*np.searchsorted(frames, [start, start + len(rows)]))
                rows[frames[inside] - start, 1:] = values[inside, FIRST_POINT : stream.columns.first_measure]
                file.write(format_rows(rows, decimals))
        written[face] = end

    frame_count = 0
    for values in stream.blocks:
        frame_count = max(frame_count, int(values[:, FRAME].max(initial=-1)) + 1)
        if frame_count > MAX_FRAMES:
            raise FacetrailError(f"frame {frame_count - 1} is past the {MAX_FRAMES:,} that we write for DeepLabCut")
        for face in np.unique(values[~np.isnan(values[:, FACE]), FACE]):
            own = values[values[:, FACE] == face]
            extend(int(face), own, int(own[-1, FRAME]) + 1)
    for face in list(written) or [0]:
        extend(face, stream.columns.blank(0), frame_count)
    return [path_of(face) for face in sorted(written)]


def files_of(path: Path) -> set[Path]:
    """The files that `path` stands for and that exist, whoever wrote them."""
    pattern = rf"{re.escape(path.stem)}\.face\d+{re.escape(path.suffix)}"
    return {file for file in path.parent.iterdir() if re.fullmatch(pattern, file.name)}
