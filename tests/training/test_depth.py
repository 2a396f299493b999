import numpy as np

from facetrail.model.scheme import face87
from facetrail.tracking.pose import rotation
from facetrail_training.depth import factorise


def test_a_shape_is_recovered_from_its_views_with_some_points_unlabelled():
    head = np.array(face87().head.shape_3d) * [1, 1.1, 0.8]
    rng = np.random.default_rng(0)
    poses = rng.uniform(-1, 1, (100, 3)) * [45, 20, 10]
    views = (head @ rotation(*np.vstack([poses, -poses]).T).mT)[..., :2] * rng.uniform(30, 90, (200, 1, 1)) + 200
    views[::2, 68:] = np.nan
    assert np.abs(factorise(views, face87()) - head).max() < 0.02
