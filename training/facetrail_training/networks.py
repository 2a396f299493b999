"""Training the shipped model's two convolutional networks. Nothing else needs PyTorch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from facetrail.align.cascade import Cascade, place_on_canvas, standardised
from facetrail.align.detection import NetworkProposer, start_at, strongest
from facetrail.align.local import CONTRAST, local_contrast
from facetrail.align.region import Region
from facetrail.model.face import Image, Points, box_around, overlaps
from facetrail.model.parameters import CHANNEL_STEP, ConfidenceNetwork, Convolution, Parameters, ProposalNetwork
from facetrail.model.shape import ShapeModel, align_to, invert, similarity, transform
from facetrail_training.augmentation import Sampler
from facetrail_training.confidence import BOX_TOLERANCE, visibility_weights
from facetrail_training.corrections import perturbed
from facetrail_training.detector import MINED_ODDS, Background, Scene, find_background, read_scenes
from facetrail_training.examples import Example, cropped
from facetrail_training.train import MARKED, Training
from facetrail_training.work import Work

Sample = tuple[np.ndarray, ...]  # the pixels, then what the loss needs
Loss = Callable[..., torch.Tensor]  # from the output maps and the rest of a batch of samples

PATCH = 4  # the first layer has this stride, and a side of three times as much
BATCH = 128
PROPOSAL_ROUNDS, CONFIDENCE_ROUNDS = 24, 41
SAMPLES, REUSE = 20_000, 4  # drawn in each round, and how often each is seen; drawing takes as long as learning
RATE, DECAY, BIAS_RATE = 0.012, 0.06, 0.004

# The proposal network. Layers are outputs, side and stride.
PROPOSAL_LAYERS = ((32, 3, 1), (48, 3, 2), (48, 3, 1), (48, 3, 1), (64, 1, 1))
SMALLEST, TILE, CELL = 18, 68, 8  # pixels; a tile gives 3 x 3 cells
CELLS = np.stack(np.meshgrid(*[np.arange(-CELL, CELL + 1, CELL)] * 2), axis=-1)
ROLLED, BOXED = 0.3, 0.35  # shares of the faces
MOST_ROLL = math.radians(52)  # beyond this, the picture is turned by a quarter
BOX_WEIGHTS = torch.tensor([0.6, 0.6, 1.0, 0.5, 2.5])  # of the errors in x, y, size, and the roll's cosine and sine
KEPT_ROUNDS = 6  # for which a false alarm is drawn again

# The confidence network.
CONFIDENCE_LAYERS = ((32, 3, 1), (48, 3, 2), (48, 3, 1), (64, 3, 1))
FACE, CANVAS = 48, 64
SEARCHED_SCENES = 2400  # for false alarms
POINTS_WEIGHT = 2.0  # of the points' mean loss, beside the face's


def proposal_network_step(model: Parameters, training: Training) -> Parameters:
    shape, size = model.one(ShapeModel), 48
    samplers = training.sampler(model, size=size), training.sampler_of(training.boxed(model), shape.mean, size=size)
    network = train_proposal_network(
        shape, *samplers, _all_scenes(training), _scaled(training, PROPOSAL_ROUNDS), training.work
    )
    return model.with_all(ProposalNetwork, network)


def confidence_network_step(model: Parameters, training: Training) -> Parameters:
    cascade, size, work = Cascade(model), 72, training.work
    boxed = training.sampler_of(with_fits(cascade, training.boxed(model), work), cascade.shape.mean, size=size)
    scenes = _some(_all_scenes(training), _scaled(training, SEARCHED_SCENES), work.rng("Confidence network: scenes"))
    labelled, background = training.sampler(model, marked=MARKED, size=size), training.false_alarms(model, scenes, 30)
    network = train_confidence_network(cascade, labelled, boxed, background, _scaled(training, CONFIDENCE_ROUNDS), work)
    return model.with_all(ConfidenceNetwork, network)


def _all_scenes(training: Training) -> list[Scene]:
    return read_scenes(training.labels, len(training.labels.pictures), training.work)


def _scaled(training: Training, amount: int) -> int:
    return math.ceil(amount * training.settings.effort)


class Model(nn.Module):
    """Each layer has batch normalisation, which `export` folds into its weights."""

    def __init__(self, layers: Sequence[tuple[int, int, int]], outputs: int, padded: bool, shared: bool) -> None:
        super().__init__()
        inputs = [PATCH**2, *(width for width, _, _ in layers)]
        self.forms = [(side, stride, side // 2 * padded) for _, side, stride in layers]
        # As matrices, which is what Muon optimises.
        self.weights = nn.ParameterList(
            torch.randn(width, side * side * before) / math.sqrt(side * side * before)
            for before, (width, side, _) in zip(inputs, layers, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in inputs[1:])
        self.head = nn.Linear(inputs[-1], outputs)
        # What covers a landmark looks the same wherever it lies, so their outputs have weights in common.
        self.common = nn.Parameter(torch.zeros(inputs[-1]))
        self.sharing = (torch.arange(outputs)[:, None] > 0) * float(shared)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """(batch, rows, columns, outputs) from (batch, height, width)."""
        maps = functional.pixel_unshuffle(pixels[:, None], PATCH).contiguous(memory_format=torch.channels_last)
        for weights, norm, (side, stride, padding) in zip(self.weights, self.norms, self.forms, strict=True):
            filters = weights.view(len(weights), side, side, -1).permute(0, 3, 1, 2).to(maps.dtype)
            maps = functional.relu(norm(functional.conv2d(maps, filters, None, stride, padding)), inplace=True)
        weights = self.head.weight + self.sharing * self.common
        return functional.linear(maps.permute(0, 2, 3, 1), weights.to(maps.dtype)).float() + self.head.bias

    @torch.no_grad()
    def export(self, offset: float = 0.0, gain: float = 1.0) -> tuple[Convolution, ...]:
        """For pixels that training saw as (pixel - offset) * gain."""
        layers: list[Convolution] = []
        norm: Any  # torch's lists of modules lose their type
        for weights, norm, (side, stride, padding) in zip(self.weights, self.norms, self.forms, strict=True):
            scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
            filters = (weights.T * scale).reshape(side, side, -1, len(weights))
            biases = norm.bias - norm.running_mean * scale
            if not layers:
                filters = gain * filters.reshape(side, side, PATCH, PATCH, -1).transpose(1, 2)
                filters = filters.reshape(side * PATCH, side * PATCH, 1, -1)
                biases, stride, padding = biases - offset * filters.sum((0, 1, 2)), PATCH, padding * PATCH
            layers.append(Convolution(filters.contiguous().numpy(), biases.numpy(), stride, padding))
        spare = (0, -len(self.head.bias) % CHANNEL_STEP)
        filters = functional.pad((self.head.weight + self.sharing * self.common).T, spare)[None, None]
        return (
            *layers,
            Convolution(filters.contiguous().numpy(), functional.pad(self.head.bias, spare).numpy().copy()),
        )


def fit(step: str, model: Model, draw: Callable[[str], list[Sample]], loss: Loss, rounds: int, work: Work) -> None:
    """Each round draws new samples, and learns from them and from those of the round before."""
    others = [each for name, each in model.named_parameters() if not name.startswith("weights")]
    optimisers = torch.optim.Muon(list(model.weights), RATE, DECAY), torch.optim.AdamW(others, BIAS_RATE)
    before: list[Sample] = []
    for round_ in range(rounds):
        name = f"{step}, round {round_ + 1} of {rounds}"
        samples, before = before + (drawn := draw(name)), drawn
        pixels, *rest = (torch.from_numpy(np.array(part)) for part in zip(*samples, strict=True))
        pixels, rng, total = pixels.bfloat16(), work.rng(name), 0.0
        order = np.concatenate([rng.permutation(len(samples)) for _ in range(REUSE // 2)])
        batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
        for done, rows in enumerate(batches):
            share = (round_ + done / len(batches)) / rounds
            for optimiser, rate in zip(optimisers, (RATE, BIAS_RATE), strict=True):
                optimiser.param_groups[0]["lr"] = rate * min(100 * share + 0.05, 1.3 * (1 - share), 1)
                optimiser.zero_grad()
            value = loss(model(pixels[rows]), *(part[rows] for part in rest))
            value.backward()
            for optimiser in optimisers:
                optimiser.step()
            total += value.item()
        work.progress(f"{name}: loss {total / len(batches):.4f}", 1, 1)


def _log_loss(odds: torch.Tensor, targets: torch.Tensor, weights: Any = None) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(odds, targets, weights)


def _background(sampler: Sampler, image: Image, points: Points, rng: np.random.Generator) -> Example:
    """Many faces come tightly cropped, so background must too, or an edge would give the face away."""
    sample = sampler.background(image, points, rng)
    if rng.random() < 0.3:
        x, y, side, _ = box_around(sample.points)
        left, top, right, bottom = rng.uniform(0, 0.35, 4) * side
        sample = cropped(sample, x - left, y - top, x + side + right, y + side + bottom)
    return sample


def _some(scenes: list[Scene], count: int, rng: np.random.Generator) -> list[Scene]:
    """Large pictures more often, and whole scenes more often than portraits."""
    areas = np.array([scene.image.size * (1 if len(scene.faces) else 3) for scene in scenes])
    return [scenes[index] for index in rng.choice(len(scenes), count, p=areas / areas.sum())]


def train_proposal_network(
    shape: ShapeModel, labelled: Sampler, boxed: Sampler, scenes: list[Scene], rounds: int, work: Work
) -> ProposalNetwork:
    torch.manual_seed(work.seed)
    model = Model(PROPOSAL_LAYERS, 6, padded=False, shared=False)
    anywhere = find_background("Proposals: background", scenes, None, 4, work)
    false_alarms: list[list[tuple[Image, list[float], float]]] = []

    def component() -> ProposalNetwork:
        return ProposalNetwork(model.export(64, 1 / CONTRAST), SMALLEST)

    def tile(sample: Example, size: float, turn: float, shift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The sample's box is `size` pixels large, and `shift` from the tile's centre."""
        side, centre, _ = _placement(shape, sample.points)
        a, b = side / size * math.cos(turn), -side / size * math.sin(turn)
        middle = shift + 79 / 2
        to_sample = similarity(a, b, *(centre - np.array([[a, -b], [b, a]]) @ middle))
        canvas = Region(sample.image, box_around(sample.points)).warp(to_sample, 80, 80)
        if rng.random() < 0.6:  # else it is repeated, as beyond a picture's edge
            behind = anywhere[rng.integers(len(anywhere))][0]
            to_behind = similarity(1.0, 0.0, *rng.random(2) * np.maximum(np.subtract(behind.shape[::-1], 80), 0))
            flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
            inside = cv2.warpAffine(np.ones_like(sample.image), to_sample, (80, 80), None, flags)
            canvas = np.where(
                inside, canvas, cv2.warpAffine(behind, to_behind, (80, 80), None, flags, cv2.BORDER_REFLECT)
            )
        return (local_contrast(canvas)[6:-6, 6:-6] - np.float32(64)) / CONTRAST

    def face(_: int, rng: np.random.Generator) -> Sample:
        is_boxed = rng.random() < BOXED
        sample = boxed.draw(rng, covered=0.05) if is_boxed else labelled.draw(rng, covered=0.3)
        turn = rng.uniform(-MOST_ROLL, MOST_ROLL) if rng.random() < ROLLED else rng.normal(0, 0.15)
        octaves, shift = rng.uniform(-0.2, 1.1), rng.uniform(-10, 10, 2)
        roll, offsets = _placement(shape, sample.points)[2] + turn, shift - CELLS
        distance = np.abs(offsets).max(axis=2)
        is_face, is_beside = distance < 0.6 * CELL, distance > max(0.4 * SMALLEST * 2**octaves, CELL)
        targets = np.dstack([is_face, offsets / CELL, np.tile([octaves, math.cos(roll), math.sin(roll)], (3, 3, 1))])
        weights = np.dstack([is_face | is_beside, (distance < CELL) * (0.4 if is_boxed else 1)])
        return tile(sample, SMALLEST * 2**octaves, turn, shift, rng), np.float32(targets), np.float32(weights)  # type: ignore[return-value]

    def other(_: int, rng: np.random.Generator) -> Sample:
        found = false_alarms[rng.integers(len(false_alarms))] if false_alarms and rng.random() < 0.8 else None
        if found:
            image, hit, octaves = found[rng.integers(len(found))]
        else:
            (image, hit), octaves = anywhere[rng.integers(len(anywhere))], rng.random()
        sample = _background(labelled, image, start_at(shape, hit), rng)
        pixels = tile(
            sample, SMALLEST * 2 ** (octaves + rng.normal(0, 0.08)), rng.normal(0, 0.1), rng.uniform(-5, 5, 2), rng
        )
        return pixels, np.zeros((3, 3, 6), np.float32), np.tile(np.float32([1, 0]), (3, 3, 1))  # type: ignore[arg-type]

    def draw(name: str) -> list[Sample]:
        rng, proposer = work.rng(name), NetworkProposer(component(), shape)
        smallest = SMALLEST * 2 ** rng.uniform(0, 0.9)
        if model.norms[0].num_batches_tracked:
            found = find_background(
                f"{name}: search",
                _some(scenes, 600, rng),
                lambda image, _: strongest(proposer.scan(image, smallest, math.inf, MINED_ODDS)),
                30,
                work,
            )
            false_alarms.append([(image, hit, math.log2(hit[2] / smallest) % 1) for image, hit in found])
            del false_alarms[:-KEPT_ROUNDS]
        return work.repeat(f"{name}: faces", face, SAMPLES // 2) + work.repeat(f"{name}: others", other, SAMPLES // 2)

    def loss(maps: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        misses = functional.smooth_l1_loss(maps[..., 1:], targets[..., 1:], reduction="none", beta=0.2) @ BOX_WEIGHTS
        return 9 * _log_loss(maps[..., 0], targets[..., 0], weights[..., 0]) + (misses * weights[..., 1]).mean()

    fit("Proposals", model, draw, loss, rounds, work)
    return component()


def _placement(shape: ShapeModel, points: Points) -> tuple[float, np.ndarray, float]:
    """The side and the centre of the box around the points when they stand upright, and their roll."""
    matrix = align_to(shape.mean, points)
    x, y, side, _ = box_around(transform(invert(matrix), points))
    centre = transform(matrix, np.array([[x + side / 2, y + side / 2]]))[0]
    return side * math.hypot(*matrix[:, 0]), centre, math.atan2(matrix[1, 0], matrix[0, 0])


def fitted(cascade: Cascade, image: Image, start: Points) -> Points:
    return cascade.run(Region(image, box_around(start), 100), start, cascade.video_passes)[0]


def with_fits(cascade: Cascade, boxed: list[Example], work: Work) -> list[Example]:
    """The boxed faces with the cascade's points, however loose, since that is how the network will meet them."""

    def refit(index: int, _: np.random.Generator) -> Example:
        example = boxed[index]
        points = fitted(cascade, example.image, cascade.as_start(fitted(cascade, example.image, example.points)))
        stayed = overlaps(np.array([box_around(points)]), box_around(example.points))[0] > BOX_TOLERANCE
        return example._replace(points=points) if stayed else example

    return work.repeat("Fitting boxed faces", refit, len(boxed))


def train_confidence_network(
    cascade: Cascade, labelled: Sampler, boxed: Sampler, background: Background, rounds: int, work: Work
) -> ConfidenceNetwork:
    """`background` holds the proposer's false alarms."""
    torch.manual_seed(work.seed)
    mean = cascade.shape.mean
    model = Model(CONFIDENCE_LAYERS, 1 + len(mean), padded=True, shared=True)

    def settle(index: int, _: np.random.Generator) -> Points:
        return fitted(cascade, background[index][0], start_at(cascade.shape, background[index][1]))

    false_fits = work.repeat("Confidence network: false fits", settle, len(background))
    hardness = np.ones(len(background))
    unknown = np.zeros(len(mean), np.float32)

    def seen(sample: Example, points: Points, is_face: bool, weights: np.ndarray, index: int = -1) -> Sample:
        to_picture, placed, _ = place_on_canvas(mean, points, FACE, CANVAS, CANVAS, False)
        canvas = Region(sample.image, box_around(points)).warp(to_picture, CANVAS, CANVAS)
        targets = np.append(is_face, sample.visible).astype(np.float32)
        return standardised(canvas, 0)[..., 0], placed.astype(np.float32), targets, weights, np.array(index)

    def face(_: int, rng: np.random.Generator) -> Sample:
        sample = boxed.draw(rng, covered=0.05) if rng.random() < BOXED else labelled.draw(rng, covered=0.35)
        if rng.random() < 0.08:  # a fit that went astray on a face
            centre, side = sample.points.mean(axis=0), box_around(sample.points)[2]
            turn, reach = np.exp(1j * rng.uniform(-np.pi, np.pi)), rng.uniform(0.4, 0.7) * side
            turn, shift = (turn, 0j) if turn.real < 0.2 else (1 + 0j, reach * np.exp(1j * rng.uniform(-np.pi, np.pi)))
            matrix = similarity(turn.real, turn.imag, centre[0] + shift.real, centre[1] + shift.imag)
            return seen(sample, transform(matrix, sample.points - centre), False, unknown)
        points = perturbed(sample.points, rng.choice((0.015, 0.015, 0.05)), rng)
        return seen(sample, points, True, visibility_weights(sample))

    def draw(name: str) -> list[Sample]:
        count = int(0.35 * SAMPLES)
        chosen = work.rng(name).choice(len(background), count, p=hardness / hardness.sum())

        def other(index: int, rng: np.random.Generator) -> Sample:
            sample = _background(labelled, background[chosen[index]][0], false_fits[chosen[index]], rng)
            return seen(sample, perturbed(sample.points, 0.03, rng), False, unknown, chosen[index])

        return work.repeat(f"{name}: faces", face, SAMPLES - count) + work.repeat(f"{name}: others", other, count)

    def loss(
        maps: torch.Tensor, points: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, index: torch.Tensor
    ) -> torch.Tensor:
        last = maps.shape[1] - 1
        cells = ((points - (PATCH - 1) / 2) / (CANVAS / maps.shape[1])).clamp(0, last)
        across, down = (1 - (cells.permute(2, 0, 1)[:, :, None] - torch.arange(last + 1)[:, None]).abs()).clamp(min=0)
        odds = ((maps[..., 1:] * across[:, None]).sum(2) * down).sum(1)
        face_odds = maps[..., 0].mean((1, 2))
        hardness[index[index >= 0]] = 0.03 + torch.sigmoid(face_odds.detach()[index >= 0]).sqrt().numpy()
        return _log_loss(face_odds, targets[:, 0]) + POINTS_WEIGHT / 0.3 * _log_loss(odds, targets[:, 1:], weights)

    fit("Confidence network", model, draw, loss, rounds, work)
    return ConfidenceNetwork(model.export(), FACE, CANVAS)
