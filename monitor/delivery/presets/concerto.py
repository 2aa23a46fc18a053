"""Concerto's starter tables. Concerto leaves their names unquoted, so these queries do too."""

from monitor.delivery.presets.preset import Preset


def _responses(prefix: str, dialect: str) -> str:
    # The join is on text: as numbers, MySQL would join the session "7x" to 7, and PostgreSQL fail on "i12".
    # timeTaken is the page's, so a time that several items of a session share is no item's own.
    if dialect in ("mysql", "mariadb"):
        session = "CONCAT(s.id)"  # a CAST brings a collation that may clash with the column's
        # A window would be worked out for the whole table, even under a LIMIT.
        sharing = f"""(SELECT COUNT(*) FROM {prefix}assessmentResponses o
                  WHERE o.session_id = r.session_id AND o.timeTaken = r.timeTaken)"""
    else:
        session = "CAST(s.id AS TEXT)"
        # With updateTime in the partition, a range of times can be applied before the window.
        sharing = "COUNT(*) OVER (PARTITION BY s.updateTime, s.id, r.timeTaken)"
    return f"""\
SELECT s.id AS attempt_id, r.item_id, r.score, s.updateTime AS finished_at,
       CASE WHEN {sharing} = 1
            THEN r.timeTaken END AS seconds
FROM {prefix}sessions s
JOIN {prefix}assessmentResponses r ON r.session_id = {session}
WHERE s.finished = '1'"""


def _items(prefix: str) -> str:
    return (
        f"SELECT id AS item_id, p1 AS a, p2 AS b, p3 AS c, p4 AS u FROM {prefix}assessmentItems ORDER BY id"
    )


CONCERTO = Preset(
    tables=("assessmentResponses", "sessions"),
    prefix="",
    responses=_responses,
    test_column="s.test_id",
    indexes=(("sessions", "updateTime"), ("assessmentResponses", "session_id")),
    item_tables=("assessmentItems",),
    items=_items,
)
