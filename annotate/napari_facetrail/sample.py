"""napari's sample: NASA's public-domain portrait of Eileen Collins, from scikit-image, fitted by the shipped model."""

from typing import Any

import skimage.data

from facetrail.align.model import load_model
from napari_facetrail.editing.fitter import ModelFitter
from napari_facetrail.window.scene import Scene, curves, markers

SCALE = 0.25  # picture pixels to a screen pixel, when zoomed to the face


def fitted_portrait() -> list[tuple[Any, dict[str, Any], str]]:
    image, model = skimage.data.astronaut(), load_model()
    scene = Scene("sample", image, model.scheme, ModelFitter(model).predict(image))
    (vectors, colours), marks = curves(scene), markers(scene)
    return [
        (image, {"name": "portrait"}, "image"),
        (vectors, {"name": "parts", "edge_color": colours, "edge_width": 2 * SCALE, "vector_style": "line"}, "vectors"),
        (marks.places, {"name": "points", "face_color": marks.fills, "size": marks.sizes * SCALE}, "points"),
    ]
