from .align.model import Model as Model
from .align.model import load_model as load_model
from .errors import FacetrailError as FacetrailError
from .model.face import Face as Face
from .model.scheme import Scheme as Scheme
