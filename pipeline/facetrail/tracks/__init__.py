"""The track table and its file formats."""
