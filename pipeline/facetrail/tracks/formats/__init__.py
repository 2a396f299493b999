"""One module per track format. Each has `write(stream, path) -> list[Path]` and `read(...) -> TableStream`.

Their errors give the cause; `facetrail.tracks.files` adds the file's name.
"""

# How `facetrail track` ends each format's file name. DeepLabCut's writer puts the id before it.
SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "openface": ".openface.csv", "deeplabcut": ".csv"}
