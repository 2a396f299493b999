"""Each fast kernel against a plain reference."""

import numpy as np
import pytest

from facetrail.align.detection import RUN, run_cascade
from facetrail.align.local import (
    classify_windows,
    integral_channels,
    integrate,
    place_features,
    read_canvas,
    soft_peaks,
    window_corners,
)
from facetrail.align.networks import OUTLIER, Network, predict
from facetrail.align.region import Region
from facetrail.model.parameters import BINS, BRIGHTEST, CASCADE_STEP, FIELDS, LOW, SHIFT, Classifiers, Convolution, Pass
from facetrail.model.shape import (
    PEAK_FIELDS,
    PRIOR_WEIGHT,
    SPREAD_X,
    SPREAD_Y,
    XX,
    XY,
    YY,
    X,
    Y,
    fit_shape,
    searched_columns,
    similarity,
)
from facetrail_training.boosting import draw_features, feature_bins

CHANNELS, HEIGHT, WIDTH, REACH, WEAK = 5, 45, 96, 12, 24


def planes_of(kind):
    rng, shape = np.random.default_rng(0), (CHANNELS, HEIGHT, WIDTH)
    blocks = np.kron(rng.integers(2, size=(CHANNELS, 5, 8)), np.ones((9, 12), int))
    planes = {"noise": rng.integers(BRIGHTEST + 1, size=shape), "saturated": np.full(shape, BRIGHTEST)}
    return planes.get(kind, BRIGHTEST * blocks).astype(np.uint8)


def integrals_of(planes):
    integrals = np.empty(planes.shape, np.uint16)
    for plane, integral in zip(planes, integrals, strict=True):
        integrate(plane.ravel(), planes.shape[2], integral.ravel())
    return integrals


def random_classifiers(count):
    rng = np.random.default_rng(1)
    features = draw_features(count * WEAK, CHANNELS, REACH, REACH / 2, rng)
    features[:, LOW], features[:, SHIFT] = rng.integers(-3000, 3000, len(features)), rng.integers(4, 11, len(features))
    tables = rng.integers(-127, 128, (count, WEAK, BINS)).astype(np.int8)
    return Classifiers(features.reshape(count, WEAK, FIELDS), tables, CHANNELS, REACH)


def plain_bins(planes, features, x, y):
    """In int64 and without integral images, so nothing wraps."""

    def total(channel, left, top, right, bottom):
        return int(planes[channel, y + top + 1 : y + bottom + 1, x + left + 1 : x + right + 1].sum(dtype=np.int64))

    values = ((total(f[0], *f[1:5]) + f[9] * total(f[0], *f[5:9]) - f[LOW]) >> f[SHIFT] for f in features.tolist())
    return np.clip(list(values), 0, BINS - 1)


def plain_votes(planes, classifiers, strong, x, y):
    bins = plain_bins(planes, classifiers.features[strong], x, y)
    return classifiers.tables[strong, np.arange(WEAK), bins].astype(np.int64)


every_picture = pytest.mark.parametrize("kind", ["noise", "saturated", "blocks"])


@every_picture
@pytest.mark.parametrize("window", [8, 16])
def test_vector_responses_equal_the_reference_up_to_the_borders(kind, window):
    planes, classifiers = planes_of(kind), random_classifiers(6)
    shape = np.array([[-50, -50], [1e9, -3], [0, HEIGHT], [WIDTH, HEIGHT], [np.nan, np.inf], [41.3, 22.6]])
    corners = window_corners(shape, np.arange(6), window, REACH, WIDTH, HEIGHT)
    assert corners.min() == REACH and (corners.max(axis=0) + window + REACH).tolist() == [WIDTH, HEIGHT]

    placed = place_features(classifiers.features.reshape(-1, FIELDS), HEIGHT, WIDTH)
    responses = classify_windows(integrals_of(planes), corners, window, placed, classifiers.tables)
    for (point, y, x), response in np.ndenumerate(responses):
        assert response == plain_votes(planes, classifiers, point, *(corners[point] + np.array([x, y]))).sum()


@every_picture
def test_training_sees_the_bins_that_tracking_does(kind):
    planes, features = planes_of(kind), random_classifiers(8).features.reshape(-1, FIELDS)
    positions = np.array([[REACH, REACH], [WIDTH - REACH - 1, HEIGHT - REACH - 1], [40, 20]])
    bins = feature_bins(integrals_of(planes), positions, place_features(features, HEIGHT, WIDTH))
    assert bins.tolist() == [plain_bins(planes, features, *position).tolist() for position in positions]


def test_the_cascade_finds_the_windows_that_reach_its_threshold():
    planes, classifier = planes_of("noise"), random_classifiers(1)
    windows = [(x, y) for y in range(REACH, HEIGHT - REACH) for x in range(REACH, REACH + 2 * RUN)]
    votes = [int(plain_votes(planes, classifier, 0, *window).sum()) for window in windows]
    thresholds = np.full(WEAK // CASCADE_STEP, -30_000, np.int16)
    thresholds[-1] = np.quantile(votes, 0.9)
    arguments = integrals_of(planes), REACH, place_features(classifier.features[0], HEIGHT, WIDTH), classifier.tables
    expected = [[*window, vote] for window, vote in zip(windows, votes, strict=True) if vote >= thresholds[-1]]
    for lead in (0, 2):
        assert sorted(run_cascade(*arguments, thresholds, lead).tolist()) == sorted(expected)
    assert {y % 2 for _, y, _ in run_cascade(*arguments, thresholds, 3)} == {REACH % 2}
    thresholds[0] = 30_000
    assert not len(run_cascade(*arguments, thresholds, 0))


def pixels_of(integrals):
    return np.diff(np.diff(integrals, axis=1, prepend=np.uint16(0)), axis=2, prepend=np.uint16(0)).astype(int)


@pytest.mark.parametrize("contrast", [1, 60, 255])
def test_channels_have_seven_bits_and_hold_the_lumas_gradients(contrast):
    canvas = (np.random.default_rng(2).integers(2, size=(HEIGHT, WIDTH)) * contrast).astype(np.uint8)
    canvas[10:35, 20:50], canvas[22, 35] = 0, contrast  # a lone pixel is amplified the most
    pixels = pixels_of(integral_channels(canvas, CHANNELS))
    assert pixels.max() <= BRIGHTEST
    for channel, step in enumerate([(0, 1), (1, -1), (1, 0), (1, 1)], 1):
        gradient = np.abs(np.roll(pixels[0], step, (0, 1)) - np.roll(pixels[0], np.negative(step), (0, 1)))
        assert np.array_equal(pixels[channel, 1:-1, 1:-1], gradient[1:-1, 1:-1])


def test_the_luma_ignores_brightness():
    canvas = np.random.default_rng(3).integers(100, size=(HEIGHT, WIDTH), dtype=np.uint8)
    assert np.array_equal(integral_channels(canvas, 1), integral_channels(canvas + 150, 1))


def test_cells_are_the_means_of_their_pixels():
    canvas, classifiers = (
        np.random.default_rng(4).integers(256, size=(HEIGHT, WIDTH), dtype=np.uint8),
        random_classifiers(1),
    )
    placed = place_features(classifiers.features[0], HEIGHT, WIDTH)
    _, means = read_canvas(canvas, CHANNELS, np.array([[REACH, REACH]]), 8, placed, classifiers.tables, 4, 10, REACH)
    pixels = pixels_of(integral_channels(canvas, CHANNELS))
    whole = pixels[:, 2:42, 28:68].reshape(CHANNELS, 4, 10, 4, 10).mean(axis=(2, 4))
    quadrants = pixels[:, 4:28, 4:28].reshape(CHANNELS, 2, REACH, 2, REACH).mean(axis=(2, 4))
    assert means == pytest.approx(np.append(whole, quadrants), rel=1e-5)


def test_a_ridge_holds_a_landmark_across_it_and_not_along_it():
    responses = np.full((1, 8, 8), -500, np.int16)
    responses[0, 5] = 100
    (peak,) = soft_peaks(responses, np.array([[20, 30]]))
    assert peak[[X, Y]] == pytest.approx([23.5, 35], abs=0.01)
    assert peak[YY] > 15 * peak[XX] and peak[SPREAD_X] > 4 * peak[SPREAD_Y]


@pytest.mark.parametrize(("count", "searched"), [(4, 3), (16, 22), (31, 32), (32, 33), (54, 87)])
def test_the_fit_is_the_most_probable_shape(count, searched):
    rng = np.random.default_rng(5)
    mean, basis = rng.normal(50, 20, (87, 2)), rng.normal(0, 1, (count, 174)).astype(np.float32)
    points, roots = rng.permutation(87)[:searched], rng.normal(0, 1, (searched, 2, 2))
    precisions, peaks = roots @ roots.transpose(0, 2, 1), np.zeros((searched, PEAK_FIELDS), np.float32)
    peaks[:, [X, Y]] = mean[points] + rng.normal(0, 3, (searched, 2))
    peaks[:, [XX, XY, YY]] = precisions.reshape(-1, 4)[:, [0, 1, 3]]

    moves = basis.reshape(count, 87, 2)[:, points].astype(float)
    normal = np.einsum("jia,iab,kib->jk", moves, precisions, moves) + PRIOR_WEIGHT * np.eye(count)
    expected = np.linalg.solve(normal, np.einsum("jia,iab,ib->j", moves, precisions, peaks[:, :2] - mean[points]))
    fitted, parameters = fit_shape(mean, basis, points, searched_columns(basis, points), peaks)
    assert parameters == pytest.approx(expected, abs=1e-3)
    assert fitted == pytest.approx(mean + (expected @ basis).reshape(-1, 2), abs=1e-2)


def test_an_mlp_in_whole_numbers_is_close_to_one_in_floats(model):
    mlp = model.parameters.all(Pass)[0].correction
    standard = np.random.default_rng(6).normal(0, 2, len(mlp.centre))
    first, second = (layer.weights * layer.scales[:, None] for layer in (mlp.hidden, mlp.output))
    hidden = first @ np.clip(standard, -OUTLIER, OUTLIER) + mlp.hidden.biases
    hidden[: mlp.relu_units] = np.maximum(hidden[: mlp.relu_units], 0)
    assert mlp.residual
    for layer in mlp.residual:
        hidden += np.maximum(layer.scales * (layer.weights @ hidden) + layer.biases, 0)
    features = (mlp.centre + standard / mlp.gain).astype(np.float32)
    assert predict(mlp, features) == pytest.approx(second @ hidden + mlp.output.biases, abs=0.002)


@pytest.mark.parametrize("size", [(12, 12), (23, 41), (64, 64), (9, 30)])
@pytest.mark.parametrize("padding", [0, 1])
def test_a_network_equals_plain_convolutions(size, padding):
    rng = np.random.default_rng(7)
    layers = [
        Convolution(*(rng.normal(0, 0.2, shape).astype(np.float32) for shape in (form, form[3:])), stride, padded)
        for form, stride, padded in [
            ((6, 6, 1, 16), 2, 2 * padding),
            ((3, 3, 16, 32), 2, padding),
            ((1, 1, 32, 16), 1, 0),
        ]
    ]
    expected = pixels = rng.normal(0, 1, (*size, 1)).astype(np.float32)
    for layer in layers:
        padded = np.pad(expected, [(layer.padding,) * 2] * 2 + [(0, 0)])
        if min(padded.shape[:2]) < len(layer.weights):
            assert not Network(layers)(pixels).size
            return
        windows = np.lib.stride_tricks.sliding_window_view(padded, layer.weights.shape[:2], (0, 1))
        expected = np.einsum("yxcij,ijco->yxo", windows[:: layer.stride, :: layer.stride], layer.weights) + layer.biases
        expected = expected if layer is layers[-1] else np.maximum(expected, 0)
    network = Network(layers)
    assert network(np.pad(pixels, [(2 * padding,) * 2] * 2 + [(0, 0)])) == pytest.approx(expected, abs=1e-3)
    assert (network.stride, network.first) == (4, 0.5 if padding else 4.5)


@pytest.mark.parametrize("scale", [0.7, 2, 3.3, 7, 13])
@pytest.mark.parametrize("colour", [False, True])
def test_a_canvas_is_in_its_place_at_every_octave(scale, colour):
    """A blob's centre on the canvas, taken back to the picture, is the blob's centre there."""
    y, x = np.indices((700, 800))
    image = (255 * np.exp(-((x - 411.3) ** 2 + (y - 342.8) ** 2) / (2 * (4 * scale) ** 2))).round().astype(np.uint8)
    image = np.dstack([image] * 3) if colour else image
    region = Region(image, (411 - 16 * scale, 343 - 16 * scale, 32 * scale, 32 * scale), 64)
    canvas = region.warp(similarity(float(scale), 0.0, 411 - 24.0 * scale, 343 - 24.0 * scale), 48, 48).astype(float)
    found = [(canvas * (place - 24) * scale).sum() / canvas.sum() for place in np.indices(canvas.shape)[::-1]]
    assert found == pytest.approx([0.3, -0.2], abs=0.12)
