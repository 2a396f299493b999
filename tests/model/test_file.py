"""The model file: it round-trips, or is refused before a kernel can read outside its arrays."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

from facetrail import FacetrailError, load_model
from facetrail.align.model import SHIPPED, Model
from facetrail.model.component import KINDS
from facetrail.model.file import decode_model, encode_model
from facetrail.model.parameters import CHANNEL, FIRST, LOW, SHIFT, WEIGHT
from facetrail.video.photo import read_photo

V1 = Path(__file__).parent.parent / "fixtures" / "v1" / "model"
seeded = settings(derandomize=True, deadline=None, max_examples=120)


def parts(path=V1 / "kite.npz"):
    arrays = dict(np.load(path))
    return json.loads(arrays.pop("header").tobytes()), arrays


def packed(header, arrays):
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def works_or_is_refused(content):
    try:
        model = Model(decode_model(content, "odd.npz"))
        face = model.fit(read_photo(V1 / "kite.png"), box=(30, 30, 60, 60))
        model.detect(read_photo(V1 / "kite.png"), min_face=64)
    except FacetrailError as error:
        assert str(error).startswith("odd.npz") and "\n" not in str(error)
    else:
        assert face.points.shape == (len(model.scheme), 2)


def test_a_model_of_the_first_format_gives_the_fit_that_it_gave():
    (face,) = load_model(V1 / "kite.npz").detect(read_photo(V1 / "kite.png"))
    assert face.points == pytest.approx(np.array(json.loads((V1 / "kite-fit.json").read_text())), abs=0.01)
    assert [face.confidence, *face.point_confidence] == pytest.approx(
        [1.0, 0.9808, 0.9444, 0.9488, 0.972, 0.994], abs=0.001
    )


def test_a_model_of_the_first_format_keeps_every_array_when_it_is_saved_again(tmp_path):
    load_model(V1 / "kite.npz").save(tmp_path / "kite.npz")
    saved = dict(np.load(tmp_path / "kite.npz"))
    assert json.loads(saved.pop("header").tobytes())["format_version"] == 2
    assert sorted(each.tobytes() for each in saved.values()) == sorted(each.tobytes() for each in parts()[1].values())
    old, new = (load_model(folder / "kite.npz") for folder in (V1, tmp_path))
    assert (new.scheme, new.settings, new.parameters.mirrored) == (old.scheme, old.settings, old.parameters.mirrored)
    assert np.array_equal(*(each.detect(read_photo(V1 / "kite.png"))[0].points for each in (old, new)))


@dataclass(frozen=True)
class Gaze:
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class LaterGaze(Gaze):
    limit: float = 40.0


def test_a_new_kind_of_component_and_then_a_new_field_arrive_at_the_other_end(monkeypatch):
    monkeypatch.setitem(KINDS, "gaze", Gaze)
    parameters = load_model(V1 / "kite.npz").parameters
    content = encode_model(parameters.with_all(Gaze, Gaze(np.arange(3, dtype=np.float32))))
    assert Model(decode_model(content, "new.npz")).parameters.one(Gaze).weights.tolist() == [0, 1, 2]

    monkeypatch.setitem(KINDS, "gaze", LaterGaze)
    later = decode_model(content, "new.npz")
    assert later.one(LaterGaze).limit == 40
    content = encode_model(later)
    monkeypatch.setitem(KINDS, "gaze", Gaze)
    with pytest.raises(FacetrailError, match="limit"):
        decode_model(content, "new.npz")
    monkeypatch.delitem(KINDS, "gaze")
    with pytest.raises(FacetrailError, match="newer facetrail"):
        decode_model(content, "new.npz")


def test_the_shipped_model_is_small_and_survives_saving(model, samples, tmp_path):
    assert SHIPPED.stat().st_size < 8e6
    model.save(tmp_path / "copy.npz")
    copy, image = load_model(tmp_path / "copy.npz"), read_photo(samples / "portrait.jpg")
    assert (copy.scheme, copy.settings) == (model.scheme, model.settings)
    assert np.array_equal(copy.detect(image)[0].points, model.detect(image)[0].points)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        (CHANNEL, 5, "unknown channel"),
        (FIRST, -33, "outside its window"),
        (SHIFT, 16, "shift"),
        (WEIGHT, -300, "overflow"),
        (LOW, -32767, "overflow"),
    ],
)
def test_a_feature_that_would_misread_is_refused(field, value, cause):
    header, arrays = parts()
    arrays["model.levels.0.classifiers.features"][0, 0, field] = value
    with pytest.raises(FacetrailError, match=cause):
        decode_model(packed(header, arrays), "odd.npz")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda layers: layers.pop(0), "does not match the one before"),
        (lambda layers: layers[1].update(stride=0), "stride"),
        (lambda layers: layers[1].update(padding=5), "padding"),
        (lambda layers: layers[0].update(biases=layers[1]["biases"]), "wrong shape"),
    ],
)
@pytest.mark.parametrize("kind", ["proposal_network", "confidence_network"])
def test_a_network_that_would_misread_is_refused(kind, change, cause):
    header, arrays = parts(SHIPPED)
    change(next(each for each in header["components"] if each["kind"] == kind)["layers"])
    with pytest.raises(FacetrailError, match=cause):
        decode_model(packed(header, arrays), "odd.npz")


def test_a_newer_format_asks_for_an_upgrade():
    header, arrays = parts()
    with pytest.raises(FacetrailError, match="newer facetrail"):
        decode_model(packed(header | {"format_version": 3}, arrays), "odd.npz")


def test_a_pickle_is_never_loaded():
    header, arrays = parts()
    with pytest.raises(FacetrailError, match="allow_pickle"):
        decode_model(packed(header, arrays | {"model.shape.mean": np.array([{}])}), "odd.npz")


@seeded
@given(st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_damaged_bytes(place, junk, cut):
    content = (V1 / "kite.npz").read_bytes()
    at = int(place * len(content))
    works_or_is_refused(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list) and key not in ("scheme", "settings"):
            yield from leaves(value)


@settings(seeded, max_examples=300)
@given(st.integers(0), st.sampled_from([None, True, -1, 0, 1, 7, 16, 24, 64, 10**12, 1.5, "model.shape.mean", [], {}]))
def test_any_field_of_the_header_changed(choice, value):
    header, arrays = parts()
    places = list(leaves(header))
    node, key = places[choice % len(places)]
    node[key] = value
    works_or_is_refused(packed(header, arrays))


CHANGES = (
    lambda array: array[:-1],
    lambda array: array[..., :-1],
    lambda array: array.astype(np.float64),
    lambda array: array * 0,
    lambda array: -array,
    lambda array: np.full_like(array, 100),
    lambda array: array * np.float16("nan"),
    np.asfortranarray,
)


@settings(seeded, max_examples=300)
@given(st.integers(0), st.sampled_from(CHANGES))
def test_any_array_changed(choice, change):
    header, arrays = parts()
    name = sorted(arrays)[choice % len(arrays)]
    works_or_is_refused(packed(header, arrays | {name: change(arrays[name])}))
