"""A bank as the rows of an item file."""

from monitor.model.arrays import Ints
from monitor.model.bank import Bank

_PARAMETERS = ("a", "b", "c", "se_a", "se_b", "cov_ab")
COLUMNS = ("item_id", *_PARAMETERS, "responses")


def item_rows(bank: Bank, responses: Ints) -> list[dict[str, object]]:
    """With every digit, so that the file loads back as the same bank. A value that is not known is None."""
    values = [
        [None if value != value else value for value in getattr(bank, name).tolist()] for name in _PARAMETERS
    ]
    return [
        dict(zip(COLUMNS, row, strict=True))
        for row in zip(bank.item_id, *values, responses.tolist(), strict=True)
    ]
