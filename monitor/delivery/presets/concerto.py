"""Concerto's starter tables. Concerto leaves their names unquoted, so these queries do too."""

from monitor.delivery.presets.preset import Preset


def _responses(prefix: str, dialect: str) -> str:
    # Compared as numbers, MySQL would join the session "7x" to 7, and PostgreSQL would fail on "i12".
    # MySQL's CAST brings a collation that may clash with the column's; CONCAT does not.
    session = "CONCAT(s.id)" if dialect in ("mysql", "mariadb") else "CAST(s.id AS TEXT)"
    # timeTaken is the page's, so a time that several items of a session share is no item's own. With
    # updateTime in the partition, the database can apply a range of times before the window.
    return f"""\
SELECT s.id AS attempt_id, r.item_id, r.score, s.updateTime AS finished_at,
       CASE WHEN COUNT(*) OVER (PARTITION BY s.updateTime, s.id, r.timeTaken) = 1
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
