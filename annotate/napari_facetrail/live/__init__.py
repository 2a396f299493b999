"""The live window, which needs only Qt, and napari's camera panel."""
