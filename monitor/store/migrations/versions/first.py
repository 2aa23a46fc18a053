"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("alert_id", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alert_events")),
    )
    op.create_index(op.f("ix_alert_events_alert_id"), "alert_events", ["alert_id"])
    op.create_index(op.f("ix_alert_events_bank_id"), "alert_events", ["bank", "id"])
    op.create_table(
        "alerts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("fired_at", sa.Double(), nullable=False),
        sa.Column("resolved_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
    )
    op.create_index(op.f("ix_alerts_bank_item_id"), "alerts", ["bank", "item_id"])
    op.create_index(op.f("ix_alerts_bank_state"), "alerts", ["bank", "state"])
    op.create_table(
        "banks",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("batches", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("responses", sa.BigInteger(), nullable=False),
        sa.Column("rejected_attempts", sa.BigInteger(), nullable=False),
        sa.Column("rejected_rows", sa.BigInteger(), nullable=False),
        sa.Column("too_late_attempts", sa.BigInteger(), nullable=False),
        sa.Column("changed_attempts", sa.BigInteger(), nullable=False),
        sa.Column("future_attempts", sa.BigInteger(), nullable=False),
        sa.Column("pending_attempts", sa.BigInteger(), nullable=False),
        sa.Column("oldest_pending_at", sa.Double()),
        sa.Column("newest_finished_at", sa.Double()),
        sa.Column("newest_batch_from", sa.Double()),
        sa.Column("look_from", sa.Double()),
        sa.Column("retry_from", sa.Double()),
        sa.Column("audited_until", sa.Double()),
        sa.Column("audited_rows", sa.BigInteger()),
        sa.Column("polytomous", sa.JSON(), nullable=False),
        sa.Column("polled_at", sa.Double()),
        sa.Column("catching_up", sa.Boolean(), nullable=False),
        sa.Column("halted", sa.Text()),
        sa.Column("h", sa.Double()),
        sa.Column("probability", sa.Double()),
        sa.PrimaryKeyConstraint("bank", name=op.f("pk_banks")),
    )
    op.create_table(
        "batches",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("responses", sa.Integer(), nullable=False),
        sa.Column("converged", sa.Boolean(), nullable=False),
        sa.Column("iterations", sa.Integer(), nullable=False),
        sa.Column("ability_mean", sa.Double()),
        sa.Column("ability_sd", sa.Double()),
        sa.Column("log_likelihood", sa.Double()),
        sa.Column("h", sa.Double()),
        sa.Column("leak_hazard", sa.Double()),
        sa.Column("stray_sd", sa.Double()),
        sa.Column("rings", sa.JSON(), nullable=False),
        sa.Column("first_finished_at", sa.Double()),
        sa.Column("last_finished_at", sa.Double()),
        sa.Column("analysed_at", sa.Double()),
        sa.PrimaryKeyConstraint("bank", "batch", name=op.f("pk_batches")),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
    )
    op.create_index(op.f("ix_decisions_bank_item_id"), "decisions", ["bank", "item_id"])
    op.create_table(
        "dif_checks",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("last_batch", sa.Integer(), nullable=False),
        sa.Column("first_batch", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("errors", sa.JSON(), nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("bank", "last_batch", name=op.f("pk_dif_checks")),
    )
    op.create_table(
        "dif_comparisons",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("last_batch", sa.Integer(), nullable=False),
        sa.Column("column", sa.Text(), nullable=False),
        sa.Column("focal", sa.Text(), nullable=False),
        sa.Column("reference", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("reference_attempts", sa.Integer()),
        sa.Column("focal_attempts", sa.Integer()),
        sa.Column("matching", sa.Text()),
        sa.Column("correlation", sa.Double()),
        sa.Column("against_focal", sa.JSON(none_as_null=True)),
        sa.Column("against_reference", sa.JSON(none_as_null=True)),
        sa.PrimaryKeyConstraint("bank", "last_batch", "column", "focal", name=op.f("pk_dif_comparisons")),
    )
    op.create_table(
        "dif_results",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("last_batch", sa.Integer(), nullable=False),
        sa.Column("column", sa.Text(), nullable=False),
        sa.Column("focal", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("item_version", sa.Text(), nullable=False),
        sa.Column("reference_responses", sa.Integer()),
        sa.Column("focal_responses", sa.Integer()),
        sa.Column("alpha", sa.Double()),
        sa.Column("delta", sa.Double()),
        sa.Column("se_delta", sa.Double()),
        sa.Column("chi2", sa.Double()),
        sa.Column("p", sa.Double()),
        sa.Column("ets_class", sa.Text()),
        sa.Column("b_reference", sa.Double()),
        sa.Column("b_focal", sa.Double()),
        sa.Column("t", sa.Double()),
        sa.Column("p_t", sa.Double()),
        sa.Column("lord_chi2", sa.Double()),
        sa.Column("p_lord", sa.Double()),
        sa.Column("q", sa.Double()),
        sa.Column("quadrant", sa.Integer()),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("disadvantaged", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint(
            "bank", "last_batch", "column", "focal", "item_id", name=op.f("pk_dif_results")
        ),
    )
    op.create_index(op.f("ix_dif_results_bank_item_id"), "dif_results", ["bank", "item_id"])
    op.create_table(
        "dif_window",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bank", "batch", name=op.f("pk_dif_window")),
    )
    op.create_table(
        "fingerprints",
        sa.Column(
            "fingerprint",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.PrimaryKeyConstraint("fingerprint", name=op.f("pk_fingerprints")),
    )
    op.create_table(
        "incident_alerts",
        sa.Column("alert_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("incident", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("alert_id", name=op.f("pk_incident_alerts")),
    )
    op.create_index(op.f("ix_incident_alerts_incident"), "incident_alerts", ["incident"])
    op.create_table(
        "incidents",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("onset", sa.Integer(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("resolved_at", sa.Double()),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_incidents")),
    )
    op.create_index(op.f("ix_incidents_bank_resolved_at"), "incidents", ["bank", "resolved_at"])
    op.create_table(
        "item_history",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("responses", sa.Integer(), nullable=False),
        sa.Column("b", sa.Double()),
        sa.Column("se_b", sa.Double()),
        sa.Column("baseline_b", sa.Double()),
        sa.Column("z", sa.Double()),
        sa.Column("cusum", sa.Double()),
        sa.Column("cusum_harder", sa.Double()),
        sa.Column("disclosure_probability", sa.Double()),
        sa.Column("exposure", sa.Double()),
        sa.Column("seconds_right", sa.Double()),
        sa.Column("seconds_wrong", sa.Double()),
        sa.Column("curve", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bank", "batch", "item_id", name=op.f("pk_item_history")),
    )
    op.create_table(
        "items",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("item_version", sa.Text(), nullable=False),
        sa.Column("versions", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("responses", sa.BigInteger(), nullable=False),
        sa.Column("last_batch", sa.Integer(), nullable=False),
        sa.Column("a", sa.Double()),
        sa.Column("b", sa.Double()),
        sa.Column("c", sa.Double()),
        sa.Column("se_b", sa.Double()),
        sa.Column("file_b", sa.Double()),
        sa.Column("cusum", sa.Double()),
        sa.Column("cusum_harder", sa.Double()),
        sa.Column("disclosure_probability", sa.Double()),
        sa.Column("known_share", sa.Double()),
        sa.Column("known_share_low", sa.Double()),
        sa.Column("known_share_high", sa.Double()),
        sa.Column("exposure", sa.Double()),
        sa.Column("onset_batch", sa.Integer()),
        sa.PrimaryKeyConstraint("bank", "item_id", name=op.f("pk_items")),
    )
    op.create_table(
        "ledger",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("attempt_id", sa.Text(), nullable=False),
        sa.Column("batch", sa.Integer()),
        sa.Column("first_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("tally", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("bank", "attempt_id", name=op.f("pk_ledger")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("incidents", sa.JSON(), nullable=False),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
    )
    op.create_index(op.f("ix_outbox_receiver_id"), "outbox", ["receiver", "id"])
    op.create_table(
        "receivers",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("min_severity", sa.Text(), nullable=False),
        sa.Column("sent", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("bank", "receiver", name=op.f("pk_receivers")),
    )
    op.create_table(
        "rejected",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("attempt_id", sa.Text()),
        sa.Column("item_id", sa.Text()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rejected")),
    )
    op.create_index(op.f("ix_rejected_bank_attempt_id"), "rejected", ["bank", "attempt_id"])
    op.create_table(
        "states",
        sa.Column("bank", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("bank", name=op.f("pk_states")),
    )
    if op.get_bind().dialect.name == "postgresql":  # compressing these takes longer than all else in a commit
        op.execute("ALTER TABLE states ALTER COLUMN state SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE dif_window ALTER COLUMN data SET STORAGE EXTERNAL")
