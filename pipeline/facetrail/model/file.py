"""The model file: an .npz without pickles.

`header` is JSON that mirrors the dataclasses under `Parameters`, and names the array for each field that is one.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from tokenize import TokenError
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.parameters import Parameters
from facetrail.model.scheme import Scheme

FORMAT_VERSION = 1
LARGEST = 256 * 2**20  # bytes, packed or unpacked


def encode_model(parameters: Parameters) -> bytes:
    arrays: dict[str, Any] = {}

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, Scheme):
            return value.to_dict()
        if dataclasses.is_dataclass(value):
            return {f.name: describe(getattr(value, f.name), f"{name}.{f.name}") for f in dataclasses.fields(value)}
        if isinstance(value, tuple):
            return [describe(item, f"{name}.{index}") for index, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return name
        return value

    header = json.dumps({"format_version": FORMAT_VERSION, "model": describe(parameters, "model")})
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def decode_model(content: bytes, source: str) -> Parameters:
    """`source` is the file that errors name."""

    def build(kind: Any, value: Any) -> Any:
        if isinstance(kind, UnionType):
            return None if value is None else build(get_args(kind)[0], value)
        if kind is Scheme:
            return Scheme.from_dict(value, source)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return kind(**{f.name: build(f.type, value[f.name]) for f in dataclasses.fields(kind)})
        if get_origin(kind) is tuple:
            return tuple(build(get_args(kind)[0], item) for item in value)
        if kind in (int, bool) or get_origin(kind) is dict:
            return (get_origin(kind) or kind)(value)
        return arrays[value]

    try:
        arrays = np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False)
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > LARGEST:
            raise ValueError(f"it unpacks to more than {LARGEST // 2**20} MB")
        header = json.loads(arrays["header"].tobytes())
        if header["format_version"] > FORMAT_VERSION:
            raise FacetrailError(f"{source}: made by a newer facetrail (format {header['format_version']}); upgrade")
        parameters: Parameters = build(Parameters, header["model"])
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, MemoryError),  # the container
        *(LookupError, TypeError, ValueError, AttributeError, OverflowError),  # its content
    ) as error:
        raise FacetrailError(f"{source}: not a facetrail model, or a damaged one: {error}") from error
    return parameters
