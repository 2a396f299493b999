import os

import cv2
import numpy as np
import pytest

from facetrail.model.scheme import Scheme
from napari_facetrail.editing.document import Document, open_project
from napari_facetrail.editing.media import add_media

KITE = Scheme("kite", ("top", "left", "tail", "right"), curves={"outline": (0, 1, 2, 3, 0)}, mirror=(0, 3, 2, 1))


@pytest.fixture
def open_document(tmp_path):
    """Opens the test's project, with these media added; a second call is a second window."""
    documents = []

    def open_(*media, scheme=None):
        project = open_project(tmp_path / "project", scheme)
        assert not add_media(project, media, lambda *_: None).problems
        documents.append(Document(project))
        documents[-1].open(documents[-1].catalogue.first_to_open().key)
        return documents[-1]

    yield open_
    for document in documents:
        document.close()


@pytest.fixture(scope="session")
def head(tmp_path_factory, samples):
    """The sample portrait, cut to the head, so that even a weak model sees one face and no other."""
    path = tmp_path_factory.mktemp("head") / "portrait.jpg"
    cv2.imwrite(str(path), cv2.imread(str(samples / "portrait.jpg"))[30:230, 125:325])
    return path


@pytest.fixture
def portrait(open_document, head):
    return open_document(head)


@pytest.fixture
def kites(open_document, tmp_path):
    """A project of a user's own scheme, with six blank photos of 200 by 100 pixels."""
    (tmp_path / "kites").mkdir()
    for number in range(6):
        cv2.imwrite(str(tmp_path / "kites" / f"kite{number}.png"), np.full((100, 200, 3), number, np.uint8))
    return open_document(tmp_path / "kites", scheme=KITE)


@pytest.fixture(scope="session")
def display():
    """Without one, Qt would abort the whole run."""
    if not os.environ.get("DISPLAY"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no display: run pytest under xvfb-run")
