"""The first schema."""

import importlib
import pkgutil

from alembic import op

from monitor.store import tables
from monitor.store.tables.base import metadata

revision = "0001"
down_revision = None


def upgrade() -> None:
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")
    metadata.create_all(op.get_bind(), checkfirst=False)
