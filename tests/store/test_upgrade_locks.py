"""An upgrade gives way to other programs that read our tables."""

import alembic.command
import alembic.config
import pytest
import sqlalchemy as sa

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.errors import in_background
from rocmonitor.store import migrate


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_an_upgrade_gives_way_to_an_open_transaction_and_goes_on_after_it(new_database, monkeypatch, kind):
    monkeypatch.setattr(migrate, "TABLE_WAIT_SECONDS", 1, raising=False)
    url = new_database(kind)
    engine, monitor = sa.create_engine(url, poolclass=sa.NullPool), Monitor("m", database=url)
    with engine.begin() as connection:
        config = alembic.config.Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrate.MIGRATIONS))
        alembic.command.upgrade(config, "0001")
    with engine.connect() as tool:
        tool.exec_driver_sql("SELECT * FROM rocmonitor_history")
        with pytest.raises(RocMonitorError, match="has a transaction open"):
            in_background(monitor.history).result(timeout=20)
    assert monitor.history().empty
