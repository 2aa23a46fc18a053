"""The settings of the HTTP server."""

from monitor.config.section import Section


class HttpSettings(Section):
    """Metrics, health probes and pages."""

    listen: str = "127.0.0.1:9877"
    """The address to serve on."""
    external_url: str | None = None
    """Where people reach the pages; notifications link to it."""

    @property
    def base_url(self) -> str:
        return (self.external_url or f"http://{self.listen}").rstrip("/")
