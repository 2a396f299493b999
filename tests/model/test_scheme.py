import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Measure, Scheme, TrainingHints, face87, read_scheme

WING = {"name": "wing", "points": ["root", "front", "tip", "back"]}
TETRAHEDRON = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_points_are_given_by_name_or_by_number():
    scheme = Scheme.from_dict(
        WING | {"normaliser": ["root", 2], "measures": {"bend": {"angle": ["root", ["front", 3], "tip"]}}}, "wing.json"
    )
    assert scheme.normaliser == (0, 2)
    assert scheme.measures == {"bend": Measure("angle", ((0,), (1, 3), (2,)))}


def test_the_shipped_scheme_survives_json():
    assert Scheme.from_dict(json.loads(json.dumps(face87().to_dict())), "copy") == face87()


def test_the_shipped_model_carries_the_shipped_scheme(model):
    assert model.scheme == face87()


def test_extending_the_shipped_scheme_adds_to_its_measures():
    scheme = Scheme.from_dict({"extends": "face87", "measures": {"nose": {"distance": [27, "nose_tip"]}}}, "mine.json")
    assert scheme == replace(face87(), measures=face87().measures | {"nose": Measure("distance", ((27,), (30,)))})


def test_a_scheme_of_the_first_version_opens(request):
    scheme = read_scheme(request.config.rootpath / "tests/fixtures/v1/scheme.json")
    assert (scheme.points[2], scheme.head.rigid, scheme.eyes.blinks) == ("nose", (0, 1, 2, 3), ("openness",))
    assert scheme.measures["openness"] == Measure("height", ((4,), (5,)), ((0,), (1,)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_opens_as_any_editor_or_program_saves_it(tmp_path, encoding):
    path = tmp_path / "Flügel.json"
    path.write_text('{"points": ["Würzel",\r\n"tip"], "anchors": [0.0, 1.0]}', encoding)
    assert read_scheme(path) == Scheme("Flügel", ("Würzel", "tip"), hints=TrainingHints(anchors=(0, 1)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2: upgrade"),
        ({"normalizer": [0, 2]}, "no field 'normalizer': did you mean 'normaliser'"),
        ({"extends": "wing12"}, 'only "face87"'),
        ({"points": []}, "points: name at least one"),
        ({"points": "abc"}, "points: expected a list"),
        ({"points": ["a", "a"]}, "points: 'a' is given twice"),
        ({"points": [1, 2]}, "points: expected a name in quotes"),
        ({"anchors": [0, 4]}, "anchors: 4 is not a point.*0 to 3"),
        ({"anchors": [0, -1]}, "-1 is not a point"),
        ({"anchors": [0, True]}, "True is not a point"),
        ({"anchors": [0, "tips"]}, "no point 'tips': did you mean 'tip'"),
        ({"anchors": [0]}, "at least two"),
        ({"normaliser": [0, "root"]}, "normaliser: 'root' is given twice"),
        ({"normaliser": [0, 1, 2]}, "expected two points"),
        ({"mirror": [0, 1]}, "each of 4 points"),
        ({"mirror": [1, 2, 0, 3]}, "'root' becomes 'front', which becomes 'tip'"),
        ({"levels": [[0, 1]]}, "two lists"),
        ({"curves": {"edge": []}}, "curves: 'edge': name at least one"),
        ({"curves": [[0, 1]]}, "curves: expected {"),
        ({"lids": [[[0, 1, 2], [2, 3, 0]]]}, "same two corners"),
        ({"measures": {"time": {"distance": [0, 1]}}}, "has a column 'time'"),
        ({"measures": {"x_9": {"distance": [0, 1]}}}, "has a column 'x_9'"),
        ({"measures": {"=A1": {"distance": [0, 1]}}}, "use letters"),
        ({"measures": {"m": {"distanse": [0, 1]}}}, "did you mean 'distance'"),
        ({"measures": {"m": {"distance": [0, 1], "height": [0, 1]}}}, "expected one of"),
        ({"measures": {"m": {"angle": [0, 1]}}}, "'m': angle: expected a list of 3"),
        ({"measures": {"m": {"angle": [0, 1, 2], "per": [0, 1]}}}, "takes no 'per'"),
        ({"measures": {"m": {"distance": [0, 1], "per": [2, 2]}}}, "same place"),
        ({"blinks": ["eye"]}, "no measure 'eye'"),
        ({"measures": {"eye": {"height": [1, 3]}}, "blinks": ["eye"]}, "give it a 'per'"),
        ({"rigid": [0, 1], "normaliser": [0, 2]}, "among the rigid ones"),
        ({"shape_3d": TETRAHEDRON[:3]}, "each of 4 points"),
        ({"shape_3d": TETRAHEDRON}, "four rigid points"),
        ({"shape_3d": [[0, 0, float("nan")]] * 4}, "nan is not a coordinate"),
        ({"shape_3d": [*TETRAHEDRON[:3], [1, 1, 0]], "rigid": [0, 1, 2, 3], "normaliser": [0, 1]}, "one plane"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_field(change, message):
    with pytest.raises(FacetrailError, match=f"^wing.json: .*{message}"):
        Scheme.from_dict(WING | change, "wing.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        (b"", "not a scheme in JSON"),
        (b'{"points": ["a",\n]}', "not a scheme in JSON.*line"),
        (b'{"points": ["\xfc"]}', "not a scheme in JSON.*utf-8"),
        (b'["a", "b"]', "not a scheme"),
        (b'{"points": ["a"], "points": ["b"]}', "'points' is given twice"),
        (b"[" * 100_000, "not a scheme in JSON"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_scheme_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "wing.json").write_bytes(text)
    with pytest.raises(FacetrailError, match=f"wing.json: .*{message}"):
        read_scheme(tmp_path / "wing.json")


words = st.sampled_from([*WING["points"], "distance", "height", "angle", "per", ""])
values = st.recursive(
    st.integers(-1, 4) | words | st.none() | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=2),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(list(face87().to_dict())), values)
def test_any_field_round_trips_or_is_refused(key, value):
    try:
        scheme = Scheme.from_dict(WING | {key: value}, "wing.json")
    except FacetrailError as error:
        assert str(error).startswith("wing.json: ")
    else:
        assert Scheme.from_dict(json.loads(json.dumps(scheme.to_dict())), "copy") == scheme
