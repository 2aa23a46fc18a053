"""The application: probes, metrics and the rules for every request."""

from collections.abc import Callable

from flask import Flask, Response, request
from sqlalchemy import Engine

from monitor.config.root import Config
from monitor.model.health import Health
from monitor.web.guard import HEADERS, Guard, plain

STORE_READERS = 10


def make_app(engine: Engine, health: Health, config: Callable[[], Config]) -> Flask:
    app = Flask(__name__)
    guard = Guard(lambda: config().http)

    @app.before_request
    def admit() -> Response | None:
        return None if request.endpoint in ("healthz", "readyz") else guard.refusal()

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get("/healthz")
    def healthz() -> Response:
        return plain("ok") if health.scheduler_running else plain("the scheduler is not running", 503)

    @app.get("/readyz")
    def readyz() -> Response:
        if not all(bank.state_up for bank in list(health.banks.values())):
            return plain("the state database cannot be reached", 503)
        return healthz()

    return app
