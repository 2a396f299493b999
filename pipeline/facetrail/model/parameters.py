"""Everything that training learns: the kinds of component, and the set of them that makes a model."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetrail.model.component import component, require, require_array, require_int
from facetrail.model.scheme import Scheme
from facetrail.model.shape import POSE, ShapeModel

BINS = 16
VOTES_PER_UNIT = 64  # tables hold Real AdaBoost's half log-odds in int8
BRIGHTEST = 127  # channels have 7 bits, so that box sums fit int16
MOST_CHANNELS = 5
LONGEST_REACH = 32
CASCADE_STEP = 8  # the detector tests whether to give up after this many weak classifiers

# A feature is a row of int16. Its value is the sum over its first box plus WEIGHT times that over its second, and its
# bin is (value - LOW) >> SHIFT. A box is left, top, right, bottom, and covers left < x <= right, top < y <= bottom.
CHANNEL, FIRST, SECOND, WEIGHT, LOW, SHIFT, FIELDS = 0, 1, 5, 9, 10, 11, 12

TILE = 8  # responses are computed for TILE x TILE positions at once
CANVAS_STEP = 16  # integral images are computed for this many columns at once
POINT_FEATURES = 9  # numbers that a pass records for each point that it searches
CHANNEL_STEP = 16  # a convolution computes this many outputs at once
LARGEST_CELL = int((2**16 / BRIGHTEST) ** 0.5)  # its sum fits 16 bits


@dataclass(frozen=True, eq=False)
class Classifiers:
    """Several strong classifiers of equal length."""

    features: NDArray[np.int16]  # (strong, weak, FIELDS)
    tables: NDArray[np.int8]  # (strong, weak, BINS)
    channels: int
    reach: int  # no box's corner is further from the position that is classified

    def __post_init__(self) -> None:
        require_int("channels", self.channels, 1, MOST_CHANNELS)
        require_int("reach", self.reach, 1, LONGEST_REACH)
        require_array("features", self.features, np.int16, (None, None, FIELDS))
        require_array("tables", self.tables, np.int8, (*self.features.shape[:2], BINS))
        require(self.features.size > 0, "there are no classifiers")
        fields = self.features.reshape(-1, FIELDS).astype(np.int64).T
        require((fields[CHANNEL] >= 0) & (fields[CHANNEL] < self.channels), "a feature reads an unknown channel")
        require(np.abs(fields[FIRST:WEIGHT]) <= self.reach, "a feature reaches outside its window")
        require((fields[SHIFT] >= 0) & (fields[SHIFT] < 16), "a feature's shift is out of range")
        require(fields[WEIGHT] <= 0, "a feature's second box must be subtracted")
        first, second = (fields[box + 2 : box + 4] - fields[box : box + 2] for box in (FIRST, SECOND))
        require((first > 0) & (second > 0), "a feature's box is empty")
        # Sums wrap in 16 bits, which is exact only while the true result fits.
        highest = BRIGHTEST * first.prod(axis=0) - fields[LOW]
        lowest = BRIGHTEST * second.prod(axis=0) * fields[WEIGHT] - fields[LOW]
        require((highest < 2**15) & (lowest >= -(2**15)), "a feature's value can overflow")
        require(np.abs(self.tables.astype(np.int64)).max(axis=2).sum(axis=1) < 2**15, "the votes can overflow")

    def __len__(self) -> int:
        return len(self.features)


@component("boosted_detector")
@dataclass(frozen=True, eq=False)
class BoostedDetector:
    """A soft cascade: a window is dropped as soon as its votes fall below the threshold of a step."""

    size: int  # of a face in the window, in pixels
    classifier: Classifiers
    thresholds: NDArray[np.int16]  # (weak / CASCADE_STEP,)

    def __post_init__(self) -> None:
        require_int("the detector's size", self.size, 8, 64)
        require_array("thresholds", self.thresholds, np.int16, (None,))
        weak = len(self.thresholds) * CASCADE_STEP
        require(self.classifier.features.shape[:2] == (1, weak), "the detector's thresholds do not match its length")


@dataclass(frozen=True, eq=False)
class Linear:
    """scales * (weights @ x) + biases. With int8 weights a frame's MLPs stay in the processor's cache."""

    weights: NDArray[np.int8]  # (outputs, inputs)
    scales: NDArray[np.float32]  # (outputs,)
    biases: NDArray[np.float32]  # (outputs,)

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.int8, (None, None))
        require_array("scales", self.scales, np.float32, (len(self.weights),))
        require_array("biases", self.biases, np.float32, (len(self.weights),))


@dataclass(frozen=True, eq=False)
class MLP:
    """A multi-layer perceptron on standardised features. The first `relu_units` hidden units
    are rectified, which lets the result depend on the pose and on what is covered. The others are linear.
    """

    centre: NDArray[np.float32]  # (inputs,)
    gain: NDArray[np.float32]  # (inputs,)
    hidden: Linear
    relu_units: int
    output: Linear
    moments: NDArray[np.float16]  # R, where R'R is the mean outer product of (hidden units, 1) in training
    residual: tuple[Linear, ...] = ()  # further hidden layers; each adds its rectified outputs to the hidden units

    def __post_init__(self) -> None:
        units, inputs = self.hidden.weights.shape
        require_array("centre", self.centre, np.float32, (inputs,))
        require_array("gain", self.gain, np.float32, (inputs,))
        require_int("relu_units", self.relu_units, 0, units)
        require_array("the output's weights", self.output.weights, np.int8, (None, units))
        require(all(layer.weights.shape == (units, units) for layer in self.residual), "a hidden layer's size is wrong")
        require_array("moments", self.moments, np.float16, (units + 1, units + 1))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""
        return len(self.centre), len(self.output.weights)


@component("level")
@dataclass(frozen=True, eq=False)
class Level:
    """One resolution: the face is warped upright onto a canvas, where some of its points are searched for."""

    size: int  # of the face on the canvas, in pixels
    width: int  # of the canvas
    height: int
    points: NDArray[np.int64]  # which landmarks are searched
    classifiers: Classifiers  # one for each of `points`
    window: int  # the side of the square of positions that is searched
    modes: int  # how many of the shape model's modes the fit may use
    weighted: bool  # responses weight the fit; otherwise their best positions count equally, as in the paper
    cells: int  # the correction also sees each channel's means over a grid of cells x cells
    cell: int  # a cell's side, in pixels
    quadrant: int  # and, unless this is 0, over four squares of this side around each searched point
    by_box: bool = (
        False  # `size` is that of the shape's own box, not of the mean shape laid on it; they differ in profile
    )

    def __post_init__(self) -> None:
        require_int("a level's size", self.size, 8, 512)
        require_int("the search window", self.window, TILE, 8 * TILE)
        require_int("cells", self.cells, 0, 32)
        require_int("a cell's side", self.cell, 1, LARGEST_CELL)
        require_int("a quadrant's side", self.quadrant, 0, min(self.classifiers.reach, LARGEST_CELL))
        require_int("modes", self.modes, 0, 512)
        least = max(self.window + 2 * self.classifiers.reach, self.cells * self.cell + 2, 2 * CANVAS_STEP)
        require_int("the canvas's width", self.width, least, 2048)
        require_int("the canvas's height", self.height, least, 2048)
        require(self.window % TILE == 0 and self.width % CANVAS_STEP == 0, "a level is not made of whole tiles")
        require_array("a level's points", self.points, np.int64, (len(self.classifiers),))

    @property
    def feature_count(self) -> int:
        cells = self.cells**2 + (4 * len(self.points) if self.quadrant else 0)
        return POINT_FEATURES * len(self.points) + POSE + self.modes + self.classifiers.channels * cells


@component("pass")
@dataclass(frozen=True, eq=False)
class Pass:
    """One search and fit at a level."""

    level: int
    in_video: bool  # also made when the start is the previous frame's shape
    correction: MLP | None = None  # features -> an offset for each point, in units of the face's size
    averaged: bool = False  # on a photo, its result is averaged with the last pass's


@dataclass(frozen=True, eq=False)
class Convolution:
    weights: NDArray[np.float32]  # (side, side, inputs, outputs)
    biases: NDArray[np.float32]  # (outputs,)
    stride: int = 1
    padding: int = 0  # zeros on each side

    def __post_init__(self) -> None:
        require_array("a convolution's biases", self.biases, np.float32, (None,))
        side, outputs = len(self.weights), len(self.biases)
        require_array("a convolution's weights", self.weights, np.float32, (side, side, None, outputs))
        require(outputs and outputs % CHANNEL_STEP == 0, f"a convolution's outputs must come in {CHANNEL_STEP}s")
        require_int("a convolution's stride", self.stride, 1, side)
        require_int("a convolution's padding", self.padding, 0, side // 2)


def _require_network(layers: tuple[Convolution, ...]) -> None:
    """From a grey picture, with a ReLU after each layer but the last."""
    require_int("the number of layers", len(layers), 1, 32)
    given = [1, *(len(layer.biases) for layer in layers[:-1])]
    require([layer.weights.shape[2] for layer in layers] == given, "a layer does not match the one before")


@component("proposal_network")
@dataclass(frozen=True, eq=False)
class ProposalNetwork:
    """Fully convolutional. For each cell, it gives the log-odds of a face of `size` to twice `size` pixels, the offset
    of its centre in cells, the log2 of its size over `size`, and the cosine and sine of its roll.
    """

    layers: tuple[Convolution, ...]
    size: int
    weight: float = 0.0  # of its log-odds, when they are added to those of the fit

    def __post_init__(self) -> None:
        _require_network(self.layers)
        require(not any(layer.padding for layer in self.layers), "a proposal network has no padding")
        require_int("the proposal network's size", self.size, 8, 64)


@component("confidence_network")
@dataclass(frozen=True, eq=False)
class ConfidenceNetwork:
    """It sees a fitted face upright on a canvas. The mean of its first output map is the log-odds of a face, and each
    further map, read at its landmark, gives the log-odds that this is visible.
    """

    layers: tuple[Convolution, ...]
    size: int  # of the face on the canvas, in pixels
    canvas: int
    share: float = 0.5  # of its log-odds for a point, in the mean with the confidence head's
    face_share: float = 0.5  # likewise for the face

    def __post_init__(self) -> None:
        _require_network(self.layers)
        require_int("the confidence network's canvas", self.canvas, 32, 256)
        require_int("the confidence network's size", self.size, 8, self.canvas)


@component("early_rejector")
@dataclass(frozen=True, eq=False)
class EarlyRejector:
    mlp: MLP  # the first pass's features -> log-odds that the others will end on a face


@component("confidence_head")
@dataclass(frozen=True, eq=False)
class ConfidenceHead:
    mlp: MLP  # the video passes' features -> log-odds that the face is well fitted, then that each point is


@component("verification")
@dataclass(frozen=True, eq=False)
class Verification:
    """When two fits of a proposal make it a face."""

    least_odds: float = 0.0  # of their mean log-odds, with the proposal's added and their disagreement taken off
    disagreement: float = 0.01  # of the face's size: each such step between the two fits takes 1 from the log-odds
    margin: float = 0.0  # so much less is asked near a face that was just lost, and so much more in a routine search

    def __post_init__(self) -> None:
        require(self.disagreement > 0, "the verification's disagreement must be more than 0")


@component("error_covariance")
@dataclass(frozen=True, eq=False)
class ErrorCovariance:
    matrix: NDArray[np.float32]  # (2n, 2n), of a finished fit: how pinning one point should move the others


@dataclass(frozen=True, eq=False)
class Parameters:
    """While it is being trained, components may be missing; `check` says whether it is whole."""

    scheme: Scheme
    settings: dict[str, Any] = field(default_factory=dict)  # how it was trained; a record that nothing reads
    mirrored: bool = False  # whether a picture is also fitted as its mirror image
    components: tuple[Any, ...] = ()

    def all[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.components if type(each) is kind]

    def one[Kind](self, kind: type[Kind]) -> Kind:
        found = self.all(kind)
        require(len(found) == 1, f"a model needs one {kind.__name__}, not {len(found)}")
        return found[0]

    def with_all[Kind](self, kind: type[Kind], *components: Kind) -> Parameters:
        """With these components in place of those of their kind."""
        return copy.replace(
            self, components=(*(each for each in self.components if type(each) is not kind), *components)
        )

    def check(self) -> None:
        """Raise ValueError unless the components fit together."""
        count, shape, levels, passes = len(self.scheme), self.one(ShapeModel), self.all(Level), self.all(Pass)
        require(len(shape.mean) == count, "the shape model does not match the scheme")
        require(len(shape.from_anchors) == 2 * len(self.scheme.anchors), "the anchors do not match the scheme")
        require_array("the error covariance", self.one(ErrorCovariance).matrix, np.float32, (2 * count, 2 * count))
        require(not self.mirrored or len(self.scheme.mirror), "the scheme has no mirror pairs")
        for level in levels:
            require((level.points >= 0) & (level.points < count), "a level searches an unknown point")
            require(level.modes <= len(shape.modes), "a level uses more modes than the shape model has")
        require_int("the number of passes", len(passes), 1, 64)
        for step in passes:
            require_int("a pass's level", step.level, 0, len(levels) - 1)
        seen = [levels[step.level].feature_count for step in passes]
        for step, inputs in zip(passes, seen, strict=True):
            require(not step.correction or step.correction.shape == (inputs, 2 * count), "a correction's size is wrong")
        gathered = sum(inputs for step, inputs in zip(passes, seen, strict=True) if step.in_video)
        require(gathered, "no pass is made in video")
        require(self.one(EarlyRejector).mlp.shape == (seen[0], 1), "the early rejector's size is wrong")
        require(self.one(ConfidenceHead).mlp.shape == (gathered, 1 + count), "the confidence head's size is wrong")
        for network in self.all(ConfidenceNetwork):
            require(len(network.layers[-1].biases) > count, "the confidence network has too few outputs")
