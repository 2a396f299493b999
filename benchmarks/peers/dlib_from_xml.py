"""Shows that dlib's own loader and trainer take the XML of `facetrail convert`. Runs in the peers' environment.

dlib_from_xml.py LABELS.xml     trains a tiny predictor, and prints the points that it gives for each of those faces
"""

import json
import sys
import tempfile
from pathlib import Path

import dlib


def fitted_shapes(predictor, labels):
    for picture in dlib.image_dataset_metadata.load_image_dataset_metadata(str(labels)).images:
        image = dlib.load_grayscale_image(str(labels.parent / picture.filename))
        for box in picture.boxes:
            if not box.ignore:
                yield [(part.x, part.y) for part in predictor(image, box.rect).parts()]


if __name__ == "__main__":
    labels = Path(sys.argv[1]).resolve()
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.num_trees_per_cascade_level, options.oversampling_amount = 6, 50, 5
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/predictor.dat"
        dlib.train_shape_predictor(str(labels), model, options)
        print(json.dumps(list(fitted_shapes(dlib.shape_predictor(model), labels))))
