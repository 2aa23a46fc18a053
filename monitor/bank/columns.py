"""Item tables with named columns: the project's own, mirt's, catR's, ltm's, and those that people type."""

import difflib
import re
from collections.abc import Sequence

import polars as pl

from monitor.bank.table import ItemTable, Metric, read_columns
from monitor.model.errors import InputError
from monitor.sheets.sheet import LINE, Sheet, key, listed, quoted

# In order of preference, since a table may have several. The last few are what R and pandas call row names.
_ID_NAMES = (
    *("itemid", "questionid", "item", "id", "itemcode", "itemname", "itemlabel", "name", "label", "code"),
    *("question", "items", "itemnumber", "itemno", "rowname", "rownames", "unnamed0", "x"),
)
_A = ("a", "a1", "slope", "discrimination", "discrim", "disc", "dscrmn", "alpha")
_B = ("b", "b1", "difficulty", "diff", "dffclt", "measure", "location", "threshold", "xsi")
_ERROR = ("se", "stderr", "stderror", "standarderror", "error")
_NAMES = {
    "a": _A,
    "b": _B,
    "c": ("c", "g", "guessing", "guess", "gussng", "pseudoguessing", "lowerasymptote", "asymptote"),
    "intercept": ("intercept",),
    "d": ("d",),
    "upper": ("u", "upper", "upperasymptote"),
    "scaling": ("scaling",),
    "se_a": tuple(name for a in _A for se in _ERROR for name in (se + a, a + se)),
    "se_b": tuple(name for b in _B for se in _ERROR for name in (se + b, b + se)),
    "se": _ERROR,
    "cov_ab": ("covab", "abcov", "covba"),
    "second_slope": ("a2",),
    "second_step": ("b2", "d2"),
    "categories": ("categories", "ncat", "cats"),
    "flag": ("polytomous",),
}
_POLYTOMOUS = {
    "second_step": pl.col("second_step").is_not_null(),
    "categories": pl.col("categories") > 2,
    "flag": pl.col("flag") != 0,
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
KNOWN = frozenset({*_ROLES, *_ID_NAMES})
_FILLER = re.compile(
    r"^(?:items?|irt|param(?:eter)?|par)+|(?:param(?:eter)?|par|est(?:imate)?|value|logits?)+$"
)


def read_named_columns(sheet: Sheet) -> ItemTable:
    found = _find_roles(sheet)
    names = {role: sheet.header[at] for role, at in found.items()}
    format, metric = _dialect(sheet, names)
    id_column = _find_id(sheet, found, numbered=format == "catR")
    rows = read_columns(sheet, text={} if id_column is None else {"item_id": id_column}, numeric=found)
    notes = []
    if id_column is None:
        rows = rows.with_columns(item_id=pl.int_range(1, pl.len() + 1).cast(pl.String))
        notes.append("it has no ids, so its items are numbered from 1, as catR numbers them")
    if "d" in names:
        role = _meaning_of_d(sheet, rows, names)
        rows, names[role] = rows.with_columns(pl.col("d").alias(role)), names["d"]
    if "se" in names and "se_b" not in names and "a" not in names:
        rows, names["se_b"] = rows.rename({"se": "se_b"}), names.pop("se")
    _refuse_other_models(sheet, rows, names)
    signs = [sign.fill_null(False) for role, sign in _POLYTOMOUS.items() if role in names]
    rows = rows.with_columns(polytomous=pl.any_horizontal(False, *signs))
    if "scaling" in names:
        metric = _stated_metric(sheet, rows, names["scaling"])
    used = {id_column, *(at for role, at in found.items() if role != "se" or "se" not in names)}
    if unused := [
        name for at, name in enumerate(sheet.header) if name not in ("", "responses") and at not in used
    ]:
        notes.append(f"columns not used: {listed(unused)}")
    return ItemTable(sheet, format, rows, metric, names, tuple(notes))


def parameter_of(name: str) -> str | None:
    """What a column holds, by a name such as `b`, `Difficulty (b)`, `b_param` or `SE(b)`."""
    spellings = (key(name), key(re.sub(r"\(.*", "", name[:100])))
    return next(
        (_ROLES[s] for each in spellings for s in (each, _FILLER.sub("", each[:100])) if s in _ROLES), None
    )


def _find_roles(sheet: Sheet) -> dict[str, int]:
    found: dict[str, int] = {}
    previous = None
    for at, name in enumerate(sheet.header):
        role = parameter_of(name)
        if role == "se" and previous in ("a", "b", "c", "d", "intercept") and _repeats_errors(sheet.header):
            role = f"se_{previous}" if previous in ("a", "b") else None
        if role in found:
            raise InputError(
                f"{sheet.name}: the columns {sheet.header[found[role]]} and {name} both look like {role}; "
                "rename or remove the one that is not"
            )
        if role:
            found[role] = at
        previous = role
    _refuse_misspellings(sheet, found)
    if not found.keys() & {"b", "intercept", "d"}:
        raise InputError(
            f"{sheet.name} has no column of difficulties; name it b (or intercept, for a*theta + intercept). "
            f"Its columns are {listed(sheet.header)}"
        )
    return found


def _repeats_errors(header: Sequence[str]) -> bool:
    """Reports put a column called s.e. after each parameter."""
    return sum(key(name) in _ERROR for name in header) > 1


def _refuse_misspellings(sheet: Sheet, found: dict[str, int]) -> None:
    """A slope or guessing column that is passed over would turn the bank into another model."""
    for role, word in (("a", "discrimination"), ("c", "guessing")):
        for name in sheet.header if role not in found else ():
            spelled = key(name)[:100]
            if parameter_of(name) is None and (
                word[:5] in spelled or difflib.get_close_matches(spelled, [word], cutoff=0.8)
            ):
                raise InputError(
                    f"{sheet.name}: the column {quoted(name)} may hold the {word} parameter; "
                    f"name it {role} if it does, and remove it if not"
                )


def _dialect(sheet: Sheet, names: dict[str, str]) -> tuple[str, Metric]:
    spelled = {key(name).removeprefix("items") for name in names.values()}
    if {"a1", "d"} <= spelled or {"a", "b", "g", "u"} <= spelled:
        return "mirt", "logistic"
    if "dffclt" in spelled:
        return "ltm", "logistic"
    if {"a", "b", "c", "d"} <= spelled:
        return "catR", "default"
    own_names = "a" not in names or {"a", "b"} <= spelled
    return "table", "default" if own_names else "unknown"


def _find_id(sheet: Sheet, found: dict[str, int], *, numbered: bool) -> int | None:
    keys = [key(name) for name in sheet.header]
    for name in _ID_NAMES:
        if keys.count(name) > 1:
            raise InputError(
                f"{sheet.name} has two columns called {sheet.header[keys.index(name)]}; remove one"
            )
        if name in keys:
            return keys.index(name)
    if not sheet.header[0]:
        return 0
    if numbered and 0 in found.values():
        return None
    raise InputError(
        f"{sheet.name} has no column of item ids; name it item_id. Its columns are {listed(sheet.header)}"
    )


def _meaning_of_d(sheet: Sheet, rows: pl.DataFrame, names: dict[str, str]) -> str:
    """mirt's d is an intercept, catR's is the upper asymptote, and a capital D may be the scaling."""
    if "b" not in names:
        if key(names.get("a", "")).endswith("a1") and "intercept" not in names:
            return "intercept"
        raise InputError(
            f"{sheet.name}: the column {names['d']} may be an intercept or a difficulty; name it intercept "
            "if the logit is a*theta + d, or b if it is a*(theta - d)"
        )
    if rows.select(pl.col("d").is_between(1.699, 1.703).all()).item():
        return "scaling"
    slope = pl.col("a") if "a" in names else 1.0
    if rows.select(((pl.col("d") + slope * pl.col("b")).abs() < 0.05).all()).item():
        return "intercept"
    return "upper"


def _refuse_other_models(sheet: Sheet, rows: pl.DataFrame, names: dict[str, str]) -> None:
    for role, usual, problem in (
        ("upper", 1, "an upper asymptote below 1 (4PL) is not supported"),
        ("second_slope", 0, "a second dimension is not supported"),
    ):
        if role in names and len(wrong := rows.filter((pl.col(role) - usual).abs() > 1e-6)):
            raise sheet.error(
                wrong[0, LINE], f"{names[role]} is {wrong[0, role]:g}; expected {usual}: {problem}"
            )


def _stated_metric(sheet: Sheet, rows: pl.DataFrame, name: str) -> Metric:
    stated = set(rows["scaling"].drop_nulls().round(1))
    if stated not in ({1.0}, {1.7}):
        raise InputError(f"{sheet.name}: the column {name} has to be 1 or 1.7, and the same in every row")
    return "logistic" if stated == {1.0} else "normal"
