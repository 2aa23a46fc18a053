"""Dataclasses of arrays as JSON. An array is its type, its shape and its little-endian bytes in base64."""

import base64
import json
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from monitor.model.errors import RunError

FORMAT = 1

T = TypeVar("T")


def dumps(record: object) -> str:
    return "".join(['{"format":', str(FORMAT), ',"state":', *_encode(record), "}"])


def loads(text: str, kind: type[T]) -> T:
    document = json.loads(text)
    if document["format"] != FORMAT:
        raise RunError(
            f"the stored state has format {document['format']}, from a later release; upgrade cat-monitor"
        )
    return _decode(document["state"], kind)


def _encode(value: Any) -> list[str]:
    # Joined by hand: the JSON encoder would scan megabytes of base64 for characters to escape.
    if isinstance(value, np.ndarray):
        little = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        head = f'{{"type":"{little.dtype.str}","shape":{list(value.shape)},"bytes":"'
        return [head, base64.b64encode(little.tobytes()).decode(), '"}']
    if not is_dataclass(value):
        return [json.dumps(value)]
    parts: list[str] = []
    for field in fields(value):
        parts += ["," if parts else "{", f'"{field.name}":', *_encode(getattr(value, field.name))]
    return [*parts, "}"]


def _decode(value: Any, kind: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{f.name: _decode(value[f.name], f.type) for f in fields(kind) if f.name in value})
    if isinstance(value, dict):
        return np.frombuffer(base64.b64decode(value["bytes"]), value["type"]).reshape(value["shape"])
    return tuple(_decode(entry, None) for entry in value) if isinstance(value, list) else value
