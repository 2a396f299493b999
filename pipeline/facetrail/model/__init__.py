"""Data only: schemes, faces, shape models, classifiers and the model file."""
