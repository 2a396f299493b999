"""The page of `--report`: who is in a clip, when, and what their faces do."""
