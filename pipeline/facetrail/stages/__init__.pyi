from .pipeline import ahead as ahead
from .pipeline import measure_faces as measure_faces
from .pipeline import smooth_faces as smooth_faces
from .pipeline import trace_faces as trace_faces
from .pipeline import track_faces as track_faces
