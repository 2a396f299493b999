"""Shows that dlib's own loader and trainer take the XML of `facetrail convert`. Runs in the peers' environment.

dlib_from_xml.py LABELS.xml     trains a tiny predictor, and prints its parts and its error on those labels
"""

import sys
import tempfile

import dlib
import numpy as np

if __name__ == "__main__":
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.num_trees_per_cascade_level, options.oversampling_amount = 6, 50, 5
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/predictor.dat"
        dlib.train_shape_predictor(sys.argv[1], model, options)
        error = dlib.test_shape_predictor(sys.argv[1], model)
        shape = dlib.shape_predictor(model)(np.zeros((10, 10), np.uint8), dlib.rectangle(0, 0, 9, 9))
    print(f"{shape.num_parts} parts, mean error {error:.2f} px")
