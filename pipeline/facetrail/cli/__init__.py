"""The `facetrail` command."""
