"""The recipe of the shipped model: its data, its steps and its thresholds. docs/model-card.md has the command."""

import copy
import re
import zlib
from pathlib import Path

import typer

from facetrail.errors import import_extra
from facetrail.model.parameters import ConfidenceNetwork, Parameters, ProposalNetwork, Verification
from facetrail.model.scheme import face87
from facetrail_training import train as steps
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels, Quality
from facetrail_training.labels.read import read_labels
from facetrail_training.settings import Settings
from facetrail_training.terminal import showing_progress

# Labels by people teach the finest level most. Only AFLW's say which points are covered.
SETS = {
    "300w-train": Quality(1.0, 2.2, marks_covered=False),
    "aflw-train": Quality(1.3, 1.0),
    "cfp-train": Quality(0.9, 0.9, marks_covered=False),
    "fairface-train": Quality(0.6, 0.6, marks_covered=False),
    "fairface-expressive": Quality(0.4, 0.4, marks_covered=False),
    "wild-train": Quality(0.9, 0.15, marks_covered=False),
}
BOXED_SETS = ("scenes-train", "boxes-train")
HELD_OUT = 10  # one photo in so many is never trained on; the settings were chosen on those

PROPOSAL_WEIGHT = 0.25
VERIFICATION = Verification(least_odds=2.5, disagreement=0.1, margin=2.0)
NETWORK_SHARE, NETWORK_FACE_SHARE = 0.4, 0.8
CAUTION = 0.4  # taken from each point's log-odds: trusting a covered point does more harm than doubting a visible one


def is_held_out(picture: LabelledPicture) -> bool:
    """Crops are named after their photo, with a number after it. CFP's are named after their person."""
    is_crop = not picture.path.parent.name.startswith(("scenes", "fairface"))
    photo = re.sub(r"_\d{1,3}$", "", picture.path.stem) if is_crop else picture.path.stem
    return zlib.crc32(photo.encode()) % HELD_OUT == 0


def with_hidden_pupils(face: LabelledFace) -> LabelledFace:
    """The people who marked covered points had no pupils to mark."""
    hidden = face.hidden.copy()
    hidden[84:86] |= face.hidden[36:48].reshape(2, 6).mean(axis=1) > 0.5
    return LabelledFace(face.points, hidden)


def read_set(folder: Path, name: str) -> tuple[LabelledPicture, ...]:
    def described(picture: LabelledPicture) -> LabelledPicture:
        # Elsewhere, other people's faces are in the pictures without a box.
        exhaustive = name.startswith(("300w", "scenes", "boxes", "wild")) and not picture.path.name.startswith("mtfl")
        return copy.replace(
            picture,
            faces=tuple(map(with_hidden_pupils, picture.faces)),
            quality=SETS.get(name, Quality(marks_covered=False, boxes_faces=True)),
            exhaustive=exhaustive,
        )

    return tuple(map(described, read_labels([folder / f"{name}.json"], face87()).pictures))


def training_labels(folder: Path) -> Labels:
    pictures = (picture for name in (*SETS, *BOXED_SETS) for picture in read_set(folder, name))
    return Labels(face87(), tuple(picture for picture in pictures if not is_held_out(picture)))


def thresholds_step(model: Parameters, _: steps.Training) -> Parameters:
    proposals = copy.replace(model.one(ProposalNetwork), weight=PROPOSAL_WEIGHT)
    *layers, last = (network := model.one(ConfidenceNetwork)).layers
    biases = last.biases.copy()
    biases[1:] -= CAUTION / NETWORK_SHARE
    layers.append(copy.replace(last, biases=biases))
    confidence = copy.replace(network, layers=tuple(layers), share=NETWORK_SHARE, face_share=NETWORK_FACE_SHARE)
    model = model.with_all(ProposalNetwork, proposals).with_all(ConfidenceNetwork, confidence)
    return model.with_all(Verification, VERIFICATION)


def main(faces: Path, output: Path, effort: float = 1.0, seed: int = 0) -> None:
    """Train the shipped model on the sets in the folder FACES."""
    import_extra("torch", "networks")
    from facetrail_training.networks import confidence_network_step, proposal_network_step

    recipe = (
        *(steps.shape_step, proposal_network_step, steps.levels_step, steps.corrections_step),
        *(steps.confidence_step, confidence_network_step, steps.covariance_step, thresholds_step),
    )
    with showing_progress() as progress:
        model = steps.train(training_labels(faces), Settings(seed=seed, effort=effort), steps=recipe, progress=progress)
    model.save(output)


if __name__ == "__main__":
    typer.run(main)
