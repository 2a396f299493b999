"""The model file: an .npz without pickles, whose array `header` is JSON. docs/architecture.md describes it."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any, get_origin

import cattrs
import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.model.component import KINDS
from facetrail.model.parameters import Parameters
from facetrail.model.scheme import Scheme

FORMAT_VERSION = 2
LARGEST = 256 * 2**20  # bytes, packed or unpacked

# A field that we do not know would change what the model does, so it is refused rather than passed over.
_converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)
_converter.register_structure_hook_func(lambda kind: get_origin(kind) in (NDArray, np.ndarray), lambda array, _: array)


def encode_model(parameters: Parameters) -> bytes:
    arrays: dict[str, Any] = {}

    def describe(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return vars(value)
        arrays[name := f"array.{len(arrays)}"] = value
        return name

    kinds = {cls: kind for kind, cls in KINDS.items()}
    header = vars(parameters) | {
        "format_version": FORMAT_VERSION,
        "scheme": parameters.scheme.to_dict(),
        "components": [{"kind": kinds[type(each)], **vars(each)} for each in parameters.components],
    }
    text, buffer = json.dumps(header, default=describe).encode(), io.BytesIO()
    np.savez_compressed(buffer, header=np.frombuffer(text, np.uint8), **arrays)
    return buffer.getvalue()


def decode_model(content: bytes, source: str) -> Parameters:
    """`source` is the file that errors name."""
    try:
        arrays = np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > LARGEST:
            raise ValueError(f"it unpacks to more than {LARGEST // 2**20} MB")
        header = json.loads(arrays["header"].tobytes())
        if header["format_version"] == 1:
            header = upgrade_version_1(header)
        if header["format_version"] > FORMAT_VERSION or any(each["kind"] not in KINDS for each in header["components"]):
            raise FacetrailError(f"{source}: made by a newer facetrail; upgrade to use it")
        components: Any = tuple(
            _converter.structure(_with_arrays(each, arrays), KINDS[each["kind"]]) for each in header["components"]
        )
        scheme = Scheme.from_dict(header["scheme"], source)
        parameters = Parameters(scheme, dict(header["settings"]), bool(header["mirrored"]), components)
        parameters.check()
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, MemoryError),  # the container
        *(LookupError, TypeError, ValueError, AttributeError, OverflowError, cattrs.ForbiddenExtraKeysError),
    ) as error:
        raise FacetrailError(f"{source}: not a facetrail model, or a damaged one: {error}") from error
    return parameters


def _with_arrays(value: Any, arrays: Mapping[str, Any]) -> Any:
    """A component's fields, with each array in place of its name."""
    if isinstance(value, dict):
        return {key: _with_arrays(each, arrays) for key, each in value.items() if key != "kind"}
    if isinstance(value, list):
        return [_with_arrays(each, arrays) for each in value]
    return arrays[value] if isinstance(value, str) and value in arrays else value


def upgrade_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had a fixed field for each component. The arrays keep their names."""

    def mlp(old: dict[str, Any] | None) -> dict[str, Any] | None:
        names = {"projection": "hidden", "hinges": "relu_units"}
        return None if old is None else {names.get(key, key): value for key, value in old.items()}

    model = header["model"]
    components = [
        {"kind": "shape", **model["shape"]},
        *({"kind": "level", **level} for level in model["levels"]),
        *({"kind": "pass", **step, "correction": mlp(step["correction"])} for step in model["passes"]),
        {"kind": "early_rejector", "mlp": mlp(model["screen"])},
        {"kind": "confidence_head", "mlp": mlp(model["judge"])},
        {"kind": "error_covariance", "matrix": model["error_covariance"]},
        *([] if model["detector"] is None else [{"kind": "boosted_detector", **model["detector"]}]),
    ]
    return {"format_version": 2, "components": components} | {
        key: model[key] for key in ("scheme", "settings", "mirrored")
    }
