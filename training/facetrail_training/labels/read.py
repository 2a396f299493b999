"""Reading label sets of any format as one."""

from collections.abc import Sequence
from pathlib import Path

from facetrail.model.scheme import Scheme
from facetrail_training.labels.coco import read_coco
from facetrail_training.labels.dlib_xml import read_dlib_xml
from facetrail_training.labels.labelled import Labels
from facetrail_training.labels.naming import conform, is_numbered


def read_labels(paths: Sequence[Path], scheme: Scheme | None = None) -> Labels:
    sets = [(path, (read_coco if path.suffix == ".json" else read_dlib_xml)(path)) for path in map(Path, paths)]
    scheme = scheme or max((labels.scheme for _, labels in sets), key=lambda each: (len(each), not is_numbered(each)))
    return Labels(scheme, tuple(each for path, labels in sets for each in conform(labels, scheme, path).pictures))
