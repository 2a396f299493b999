"""The track table and its file formats."""

import lazy_loader

# How `facetrail track` ends each format's file name. DeepLabCut's writer puts the id before it.
SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "openface": ".openface.csv", "deeplabcut": ".csv"}

# Writing needs numba and reading needs Arrow; neither should wait for the other's import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
