"""Labelling without a window: the document, and the work that runs beside it. Nothing here imports Qt or napari."""
