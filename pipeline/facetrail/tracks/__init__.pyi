from .convert import write_tracks as write_tracks
from .files import read_tracks as read_tracks
from .table import Tracks as Tracks
from .writer import TrackWriter as TrackWriter

SUFFIXES: dict[str, str]
