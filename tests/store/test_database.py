import importlib
import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError

from monitor.model.errors import RunError
from monitor.store import tables
from monitor.store.database import REVISION, NoStateError, open_for_reading, open_for_writing
from monitor.store.tables.base import metadata


def test_the_migrations_end_at_the_schema_that_the_code_expects(state_url):
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")
    with open_for_writing(state_url).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "catmon_version"})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_a_reader_creates_and_changes_nothing(state_url, tmp_path):
    with pytest.raises(NoStateError):
        open_for_reading(state_url)
    assert list(tmp_path.iterdir()) == []
    open_for_writing(state_url)
    with open_for_reading(state_url).connect() as connection, pytest.raises(DBAPIError, match=r"read-?only"):
        connection.exec_driver_sql("DELETE FROM banks")


def test_a_database_from_a_newer_release_is_refused(state_url):
    with open_for_writing(state_url).begin() as connection:
        connection.exec_driver_sql("UPDATE catmon_version SET version_num = '9999'")
    for opener in (open_for_reading, open_for_writing):
        with pytest.raises(RunError, match="release"):
            opener(state_url)


def test_other_users_cannot_read_a_new_state_file(tmp_path):
    open_for_writing(f"sqlite:///{tmp_path}/catmon.db")
    assert (tmp_path / "catmon.db").stat().st_mode & 0o007 == 0
