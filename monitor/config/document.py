"""Reads YAML into plain values, within limits, and remembers the line of each key."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from monitor.model import limits
from monitor.model.errors import InputError

Key = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")


@dataclass
class Document:
    """A file's content. Only a scalar that loses nothing by it becomes a number: `007` and `no` stay text."""

    path: Path
    content: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    nodes: int = 0

    def refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def plain(self, node: yaml.Node, key: Key, depth: int) -> Any:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode) and not node.style and "\xa0" in node.value:
            raise self.refusal(
                line, "a no-break space, as pasting leaves; type an ordinary space in its place"
            )
        self.lines.setdefault(key, line)
        self.nodes += 1
        if self.nodes > limits.CONFIG_NODES:
            raise self.refusal(line, f"aliases expand to more than {limits.CONFIG_NODES:,} values")
        if depth > limits.CONFIG_DEPTH:
            raise self.refusal(line, f"nested more than {limits.CONFIG_DEPTH} deep")
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(child, (*key, n), depth + 1) for n, child in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        assert isinstance(node, yaml.ScalarNode)
        return node.value if node.style else _scalar(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name, child in node.value:
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                raise self.refusal(line, "expected a name before the colon")
            self.plain(name, key, depth)
            if name.value in own:
                raise self.refusal(line, f"{name.value} is given twice; remove one")
            if name.value != "<<":
                self.lines[(*key, name.value)] = line
                own[name.value] = self.plain(child, (*key, name.value), depth + 1)
                continue
            for part in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                if not isinstance(part, yaml.MappingNode):
                    raise self.refusal(line, "<< takes a mapping, or a list of them")
                merged = self.plain(part, (*key, "<<"), depth + 1) | merged
        return merged | own


def read_document(path: Path) -> Document:
    document = Document(path)
    try:
        with path.open("rb") as file:
            raw = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; name the configuration with -c, or write one with `catmon init`"
        ) from None
    if len(raw) > limits.CONFIG_BYTES:
        raise InputError(f"{path}: larger than {limits.CONFIG_BYTES:,} bytes; is it the configuration?")
    try:
        _check_size(document, raw)
        root = yaml.compose(raw, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, secrets and all
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r" '[^']{2,}'$", "", error.problem or "")
        raise document.refusal(
            line,
            f"not valid YAML ({problem}); indent with spaces, and put quotes around a value that holds "
            "any of : # { } [ ]",
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not text that YAML allows; save it as UTF-8") from None
    if root is not None:
        document.content = document.plain(root, (), 0)
    return document


def _check_size(document: Document, raw: bytes) -> None:
    """Composing recurses and keeps every node, so the limits are first checked on the stream of events."""
    depth = 0
    for count, event in enumerate(yaml.parse(raw, yaml.BaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if depth > limits.CONFIG_DEPTH:
            raise document.refusal(line, f"nested more than {limits.CONFIG_DEPTH} deep")
        if count > limits.CONFIG_NODES:
            raise document.refusal(line, f"more than {limits.CONFIG_NODES:,} values")


def _scalar(text: str) -> object:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[2] else int(text)
        if str(number) == text:
            return number
    return text
