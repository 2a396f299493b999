"""The napari plugin: labelling, reviewing tracks and the live window."""
