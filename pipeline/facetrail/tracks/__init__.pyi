from .arrays import Tracks as Tracks
from .arrays import read_tracks as read_tracks
from .convert import write_tracks as write_tracks
from .writer import TrackWriter as TrackWriter
