"""The XML of dlib and its labelling tool, imglab."""

import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.model.face import Box, box_around
from facetrail.model.scheme import Scheme
from facetrail_training.labels.complete_scheme import scheme_named
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.pictures import locate_pictures, picture_name
from facetrail_training.labels.project import natural_order

log = logging.getLogger(__name__)

SCHEME_MARK = "facetrail scheme: "  # in the data set's comment, which imglab keeps
BOX_FIELDS = ("left", "top", "width", "height")
BARE_AMPERSAND = re.compile(rb"&(?!(amp|lt|gt|quot|apos|#\d+|#x\w+);)")
IMGLAB_FILE = re.compile(rb"(?<=<image file=').*?(?='( \w+='\d*')*\s*/?>)")


def read_dlib_xml(path: Path) -> Labels:
    try:
        return _labels(_parse(path.read_bytes().strip()), path)
    except KeyError as error:
        raise FacetrailError(f"{path}: not dlib XML: an element lacks its {error}") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FacetrailError(f"{path}: not dlib XML: {error}") from error


def _parse(content: bytes) -> Element:
    """imglab copies names into its file as they are: unescaped, and in UTF-8 though it declares Latin-1."""
    with suppress(UnicodeDecodeError):
        content = re.sub(r"^\ufeff?<\?xml [^>]*>", "", content.decode()).encode()
    try:
        return ElementTree.fromstring(content)
    except ElementTree.ParseError:
        content = BARE_AMPERSAND.sub(b"&amp;", content)
        content = IMGLAB_FILE.sub(lambda name: name[0].replace(b"<", b"&lt;").replace(b"'", b"&apos;"), content)
        return ElementTree.fromstring(content)


def _labels(dataset: Element, path: Path) -> Labels:
    images = dataset.findall("images/image")
    # Part 2 comes before part 10 here, though not in dlib.
    names = sorted(sorted({_name(part) for part in dataset.iterfind("images/image/box/part")}), key=natural_order)
    _, ours, stored = (dataset.findtext("comment") or "").partition(SCHEME_MARK)
    if ours:
        scheme = Scheme.from_dict(json.JSONDecoder().raw_decode(stored)[0], path)  # people's own notes may follow
        index_of = {str(index): index for index in range(len(scheme))}
        if stranger := next((name for name in names if name not in index_of), None):
            raise FacetrailError(f"{path}: part {stranger} is not in the scheme in its <comment>; delete one of them")
    elif names:
        scheme = scheme_named((dataset.findtext("name") or "").strip() or path.stem, names, path)
        index_of = {name: index for index, name in enumerate(names)}
    else:
        raise FacetrailError(f"{path}: has no points; dlib XML holds them as dataset/images/image/box/part")

    pictures = []
    for image, picture in zip(images, locate_pictures(path, [each.attrib["file"] for each in images]), strict=True):
        faces, ignore = [], []
        for box in image.iterfind("box"):
            if box.find("part") is None or box.get("ignore", "0").strip().lower() not in ("0", "false"):
                left, top, width, height = (float(box.attrib[field]) for field in BOX_FIELDS)
                ignore.append((left, top, width, height))
            else:
                faces.append(_face(box, index_of, f"{path}: {image.attrib['file']}"))
        size = int(image.get("width", 0)), int(image.get("height", 0))
        pictures.append(
            LabelledPicture(picture, tuple(faces), tuple(ignore), bool(faces or ignore), size if all(size) else None)
        )
    short = [each.path.name for each in pictures for face in each.faces if not face.labelled.all()]
    if short and not ours:
        log.warning(
            f"{path}: {len(short)} box(es) have fewer than {len(scheme)} parts, the first in {short[0]}; "
            "the absent parts count as unlabelled"
        )
    return Labels(scheme, tuple(pictures))


def _name(part: Element) -> str:
    name = part.attrib["name"].strip()
    return str(int(name)) if name.isdecimal() else name


def _face(box: Element, index_of: dict[str, int], where: str) -> LabelledFace:
    points = np.full((len(index_of), 2), np.nan)
    for part in box.iterfind("part"):
        index = index_of[_name(part)]
        if not np.isnan(points[index, 0]):
            raise FacetrailError(f"{where} has part {_name(part)} twice in one box")
        points[index] = float(part.attrib["x"]), float(part.attrib["y"])
    points[np.isnan(points).any(axis=1)] = np.nan
    return LabelledFace.visible(points)


def write_dlib_xml(labels: Labels, path: Path) -> None:
    dataset = Element("dataset")
    SubElement(dataset, "name").text = path.stem
    SubElement(dataset, "comment").text = SCHEME_MARK + json.dumps(labels.scheme.to_dict())
    images = SubElement(dataset, "images")
    digits = max(2, len(str(len(labels.scheme) - 1)))  # dlib orders parts by name, as text
    for picture in labels.pictures:
        image = SubElement(images, "image", file=picture_name(picture.path, path.parent))
        for face in picture.faces:
            box = SubElement(image, "box", _box_attributes(box_around(face.points)))
            for index in np.flatnonzero(face.labelled).tolist():
                x, y = face.points[index].tolist()
                SubElement(box, "part", name=f"{index:0{digits}}", x=str(round(x)), y=str(round(y)))
        for region in picture.ignore:
            SubElement(image, "box", _box_attributes(region), ignore="1")
    ElementTree.indent(dataset)
    with replacing(path) as partial:
        partial.write_bytes(ElementTree.tostring(dataset, encoding="utf-8", xml_declaration=True))


def _box_attributes(box: Box) -> dict[str, str]:
    return {field: str(round(value)) for field, value in zip(BOX_FIELDS, box, strict=True)}
