"""Runs the application on a thread of its own."""

import errno
import logging
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine
from waitress import wasyncore
from waitress.server import create_server

from monitor.config.http import HttpSettings, local_url
from monitor.config.root import Config
from monitor.model.errors import RunError
from monitor.model.health import Health
from monitor.web.app import STORE_READERS, make_app
from monitor.web.render import compile_templates

_SPARE_THREADS = 2  # for the probes, while every other thread waits for the state database


class Server:
    """Serves from the moment that it is made until `stop`.

    `config` is called at each request, so a reload changes the token. The address stays.
    """

    def __init__(self, engine: Engine, health: Health, config: Callable[[], Config]) -> None:
        app = make_app(engine, health, config)
        listener = _bind(config().http)
        self.url = local_url(*listener.getsockname()[:2])
        self._channels: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every request that waits
        self._waitress: Any = create_server(
            app,
            map=self._channels,
            sockets=[listener],
            threads=STORE_READERS + _SPARE_THREADS,
            ident="catmon",
            max_request_body_size=1024,  # nothing here takes a body
            max_request_header_size=65536,
            connection_limit=500,
            channel_timeout=30,
            cleanup_interval=10,
            asyncore_use_poll=True,  # select() fails on file descriptors above 1023
        )
        self._thread = threading.Thread(target=self._waitress.run, name="http", daemon=True)
        self._thread.start()
        compile_templates()

    def stop(self) -> None:
        """Give the requests in hand two seconds to finish, and free the port."""
        if self._thread.is_alive():
            self._waitress.task_dispatcher.shutdown(timeout=2)
            # Sockets are closed by the thread that polls them; its loop ends when none is left.
            self._waitress.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
            self._thread.join()


def _bind(http: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    try:
        return socket.create_server((http.host, http.port), family=family, dualstack_ipv6=http.host == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise RunError(
                f"http.listen: {http.listen} is already in use, perhaps by another catmon. "
                "Stop that program, or choose another port."
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise RunError(
            f"http.listen: cannot listen on {http.listen} ({cause}). Name an address of this machine."
        ) from None
