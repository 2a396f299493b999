"""Data only: schemes, faces, shape models, classifiers and the model file."""

MIN_FACE = 36  # pixels; it stands here so that `--help` can show it without importing numpy
