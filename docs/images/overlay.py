"""Draws overlay.png, the shipped model's fit to the sample portrait: python docs/images/overlay.py"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

import facetrail
from facetrail.video.drawing import draw_faces
from facetrail.video.overlay import BACKGROUND_RGB

FOLDER = Path(__file__).parent
SIDE, ZOOM = 400, 2.8

model = facetrail.load_model()
(frame,) = facetrail.track(FOLDER.parents[1] / "sample_videos" / "portrait.jpg", model, max_faces=1)
(face,) = frame.faces
shift = SIDE / 2 - ZOOM * face.points.mean(axis=0)
matrix = np.column_stack([ZOOM * np.eye(2), shift])
picture = cv2.warpAffine(frame.picture.rgb(), matrix, (SIDE, SIDE), flags=cv2.INTER_CUBIC)

panels = [picture, np.full_like(picture, BACKGROUND_RGB)]  # as --overlay and --hide-picture show it
for panel in panels:
    draw_faces(panel, [replace(face, points=ZOOM * face.points + shift)], model.scheme)
PIL.Image.fromarray(np.hstack(panels)).save(FOLDER / "overlay.png", optimize=True)
