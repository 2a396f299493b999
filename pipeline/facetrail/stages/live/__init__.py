"""Tracking a camera or a stream as it happens, and the outputs that only that has."""
