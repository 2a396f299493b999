"""Labelled pictures: the store, the checks, and one module per file format."""
