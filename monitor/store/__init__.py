"""The state database: tables, migrations, ledger and outbox."""
