"""Database URLs, which hold passwords."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr, ValidationInfo
from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from monitor.model.errors import InputError

# What a URL without a driver means differs between releases of SQLAlchemy; these are the extras.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}


def as_url(url: str | SecretStr) -> URL:
    """Parse a URL, and name the driver where it does not."""
    parsed = make_url(url if isinstance(url, str) else url.get_secret_value())
    return parsed.set(drivername=_DRIVERS.get(parsed.drivername, parsed.drivername))


def make_engine(url: URL, **options: Any) -> Engine:
    """An engine whose errors quote no values, or advice on the driver that it lacks."""
    try:
        return create_engine(url, hide_parameters=True, **options)
    except (ImportError, NoSuchModuleError):
        extra = {"psycopg": "postgresql", "pymysql": "mysql"}.get(url.drivername.partition("+")[2])
        remedy = "install it, or correct the URL"
        if extra:
            remedy = f"in the project's folder, run pip install '.[{extra}]'"
        raise InputError(f"the database driver {url.drivername} is not installed: {remedy}") from None


def describe_error(error: BaseException, url: URL) -> str:
    """What a driver said, on one line, without the statement or the password."""
    text = " ".join(str(getattr(error, "orig", None) or error).partition("\nLINE ")[0].split())
    return (text.replace(url.password, "***") if url.password else text)[:500]


def sqlite_path(url: URL) -> Path | None:
    """The file of an SQLite URL."""
    if url.get_backend_name() != "sqlite":
        return None
    name = url.database or ""
    return Path(name.removeprefix("file:") if "uri" in url.query else name)


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """Take a relative path from the folder of the configuration file."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _usable(secret: SecretStr, info: ValidationInfo) -> SecretStr:
    try:
        url = as_url(secret.get_secret_value().strip())
    except (ArgumentError, ValueError):  # their messages quote the URL
        raise ValueError(
            "expected a database URL such as sqlite:///file.db or postgresql://user:password@host/name"
        ) from None
    if "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
        raise ValueError("in a URL's password, write @ as %40 and / as %2F")
    if (path := sqlite_path(url)) is not None:
        if path.name in ("", ":memory:"):
            raise ValueError("expected the path of a file, as in sqlite:///file.db")
        url = url.set(database=str(beside_config(path, info)), query={})
    return SecretStr(url.render_as_string(hide_password=False))


DatabaseUrl = Annotated[SecretStr, AfterValidator(_usable)]
