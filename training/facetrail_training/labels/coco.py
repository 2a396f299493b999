"""COCO keypoints."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.model.face import Box
from facetrail.model.scheme import Indices, Scheme
from facetrail_training.labels.complete_scheme import numbered, scheme_named
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels, bounding_box
from facetrail_training.labels.pictures import locate_pictures, picture_name

log = logging.getLogger(__name__)

UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2
SCHEME_KEY = "facetrail_scheme"  # our addition to the category, which other tools pass over

Entry = dict[str, Any]


def read_coco(path: Path) -> Labels:
    try:
        return _labels(json.loads(path.read_bytes()), path)
    except KeyError as error:
        raise FacetrailError(f"{path}: not COCO keypoints: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FacetrailError(f"{path}: not COCO keypoints: {error}") from error


def _labels(document: Entry, path: Path) -> Labels:
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise FacetrailError(f"{path}: two images have the same id, so their labels cannot be told apart")
    category = _category(document, path)
    scheme = _scheme(category, document["annotations"], path)

    faces: dict[str, list[LabelledFace]] = defaultdict(list)
    ignore: dict[str, list[Box]] = defaultdict(list)
    for annotation in document["annotations"]:
        key = str(annotation["image_id"])
        if key not in images:
            raise FacetrailError(f"{path}: an annotation belongs to image {key}, which is not listed")
        face = _face(annotation, len(scheme), f"{path}: {images[key]['file_name']}")
        if face and not int(annotation.get("iscrowd") or annotation.get("ignore") or 0):
            faces[key].append(face)
        elif annotation.get("bbox"):  # of any category: Label Studio keeps a face's box in another than its points
            x, y, width, height = map(float, annotation["bbox"])
            ignore[key].append((x, y, width, height))
    if SCHEME_KEY not in category:
        _read_ones_as_visible([face for each in faces.values() for face in each], path)
    # A picture with nothing of this category may just be waiting for its labels.
    begun = {str(each["image_id"]) for each in document["annotations"] if _is_of(each, category)}

    paths = locate_pictures(path, [image["file_name"] for image in images.values()])
    pictures = [
        LabelledPicture(
            picture,
            tuple(faces[key]),
            tuple(ignore[key]),
            exhaustive=bool(image.get("exhaustive", faces[key] or (key in begun and ignore[key]))),
            size=(int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None,
        )
        for (key, image), picture in zip(images.items(), paths, strict=True)
    ]
    return Labels(scheme, tuple(pictures))


def _read_ones_as_visible(faces: list[LabelledFace], path: Path) -> None:
    """mmpose and others flag every point 1, to mean labelled. A face that is truly covered whole is a rare one."""
    covered = [face for face in faces if face.is_covered]
    if covered and (len(covered) == len(faces) or len(covered) > max(2, len(faces) / 10)):
        for face in covered:
            face.hidden[:] = False
        log.warning(
            f"{path}: {len(covered)} of {len(faces)} face(s) have the flag 1 on every labelled point; "
            "for them it is read as visible, as mmpose means it, and not as COCO's hidden"
        )


def _is_of(annotation: Entry, category: Entry) -> bool:
    return "id" not in category or str(annotation.get("category_id", category["id"])) == str(category["id"])


def _category(document: Entry, path: Path) -> Entry:
    """The category whose keypoints are labelled."""
    with_points = [annotation for annotation in document["annotations"] if any(annotation.get("keypoints") or ())]
    categories = document.get("categories") or []
    used = [category for category in categories if any(_is_of(annotation, category) for annotation in with_points)]
    if any(category.get("keypoints") != used[0].get("keypoints") for category in used):
        names = ", ".join(str(category.get("name")) for category in used)
        raise FacetrailError(f"{path}: categories {names} have different keypoints; a model learns one scheme")
    return next(iter(used or [category for category in categories if category.get("keypoints")]), {})


def _scheme(category: Entry, annotations: list[Entry], path: Path) -> Scheme:
    names = [str(name) for name in category.get("keypoints") or ()]
    if SCHEME_KEY in category:
        stored = Scheme.from_dict(category[SCHEME_KEY], path)
        if list(stored.points) == names:  # else another tool has changed the points since
            return stored
    names = names or numbered(max((len(each.get("keypoints") or ()) for each in annotations), default=0) // 3)
    if not names:
        raise FacetrailError(f"{path}: has no keypoints")
    curves = _curves(category.get("skeleton") or [], len(names), path)
    return scheme_named(str(category.get("name") or path.stem), names, path, curves)


def _curves(skeleton: list[list[int]], count: int, path: Path) -> dict[str, Indices]:
    """Edges joined end to end."""
    first = 0 if any(0 in edge for edge in skeleton) else 1  # COCO counts from 1, but not all that write it do
    chains: list[list[int]] = []
    for edge in skeleton:
        start, end = (int(number) - first for number in edge)
        if not (0 <= start < count and 0 <= end < count):
            raise FacetrailError(f"{path}: the skeleton joins {edge}, but there are {count} keypoints")
        if chains and chains[-1][-1] == start != chains[-1][0]:
            chains[-1].append(end)
        else:
            chains.append([start, end])
    return {f"curve_{number}": tuple(chain) for number, chain in enumerate(chains)}


def _face(annotation: Entry, count: int, where: str) -> LabelledFace | None:
    values = np.array(annotation.get("keypoints") or [], float).ravel()
    if not values.any():
        return None
    if len(values) != 3 * count:
        raise FacetrailError(f"{where} has {len(values)} keypoint values; {count} points need {3 * count} (x, y, v)")
    triples = values.reshape(count, 3)
    labelled = (triples[:, 2] > UNLABELLED) & ~np.isnan(triples).any(axis=1)
    points = np.where(labelled[:, None], triples[:, :2], np.nan)
    return LabelledFace(points, labelled & (triples[:, 2] == HIDDEN)) if labelled.any() else None


def write_coco(labels: Labels, path: Path) -> None:
    scheme = labels.scheme
    category = {
        "id": 1,
        "name": scheme.name,
        "keypoints": scheme.points,
        "skeleton": [[start + 1, end + 1] for curve in scheme.curves.values() for start, end in pairwise(curve)],
        SCHEME_KEY: scheme.to_dict(),
    }
    images: list[Entry] = []
    annotations: list[Entry] = []
    for number, picture in enumerate(labels.pictures, 1):
        size = dict(zip(("width", "height"), picture.size or (), strict=False))
        name = picture_name(picture.path, path.parent)
        images.append({"id": number, "file_name": name, **size, "exhaustive": picture.exhaustive})
        entries = [_face_entry(face) for face in picture.faces]
        entries += [_entry(box, [0] * 3 * len(scheme), crowd=True) for box in picture.ignore]
        for entry in entries:
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **entry})
    document = {"info": {}, "images": images, "annotations": annotations, "categories": [category]}
    with replacing(path) as partial:
        partial.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")


def _face_entry(face: LabelledFace) -> Entry:
    states = np.where(face.labelled, np.where(face.hidden, HIDDEN, VISIBLE), UNLABELLED).tolist()
    points = np.nan_to_num(face.points).tolist()
    keypoints = [value for point, state in zip(points, states, strict=True) for value in (*point, state)]
    return _entry(bounding_box(face.points), keypoints, crowd=False)


def _entry(box: Box, keypoints: Sequence[float], crowd: bool) -> Entry:
    return {
        "bbox": box,
        "area": round(box[2] * box[3], 3),
        "iscrowd": int(crowd),
        "num_keypoints": sum(state > UNLABELLED for state in keypoints[2::3]),
        "keypoints": keypoints,
    }
