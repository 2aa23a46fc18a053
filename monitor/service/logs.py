"""The log: structlog's events and the libraries' own, on stderr, with secrets blanked."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import structlog
from pydantic import BaseModel, SecretStr
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from monitor.config.root import Config
from monitor.model.text import printable

_SHORTEST_SECRET = 8  # blanking shorter text would garble ordinary words, and so give the secret away


def configure_logs(config: Config) -> None:
    """Called at the start and at each reload."""
    secrets = {form for secret in _secrets(config) for form in (secret, json.dumps(secret)[1:-1])}
    longest_first = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
    terminal = sys.stderr.isatty()
    as_text = config.log.format == "text" or (config.log.format == "auto" and terminal)

    def blank(_logger: object, _method: str, line: Any) -> str:
        for secret in longest_first:
            line = line.replace(secret, "***")
        return line

    stamps: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    render: list[Any] = [structlog.processors.JSONRenderer()]
    if as_text:
        render = [
            _tame,
            structlog.dev.ConsoleRenderer(colors=terminal, exception_formatter=structlog.dev.plain_traceback),
        ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                *render,
                blank,
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(config.log.level.upper())
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns whenever a backlog outlasts a poll
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)  # the job that meets the fault reports it
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *stamps,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _tame(_logger: object, _method: str, event: dict[str, Any]) -> dict[str, Any]:
    return {key: printable(value) if isinstance(value, str) else value for key, value in event.items()}


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
        with suppress(ArgumentError, ValueError):
            yield make_url(value.get_secret_value()).password or ""
    elif isinstance(value, BaseModel | dict):
        yield from _secrets(tuple(dict(value).values()))
    elif isinstance(value, tuple):
        for part in value:
            yield from _secrets(part)
