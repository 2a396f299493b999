from .faces import smooth_faces as smooth_faces
from .faces import track_faces as track_faces
from .measure import measure_faces as measure_faces
from .threads import ahead as ahead
