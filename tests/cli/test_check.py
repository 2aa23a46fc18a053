import numpy as np
import polars as pl
import pytest

from monitor.simulation.banks import three_pl_bank
from monitor.simulation.programme import Programme
from monitor.simulation.rows import item_frame
from tests.in_process import catmon
from tests.servers import PASSWORD, free_port
from tests.sources import configure, delivered, fill, sqlite_source

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def check(folder, parameters, rows, *, status, indexed=True, **bank):
    parameters.write_csv(folder / "items.csv")
    sqlite_source(folder / "delivery.db", rows, indexed=indexed)
    return catmon("check", "-c", configure(folder, **bank), status=status).out


def test_a_sound_setup_passes_and_nothing_changes(tmp_path, three_pl):
    out = check(tmp_path, *three_pl, status=0)
    assert {line.split()[0] for line in out.splitlines()} == {"ok"}
    assert "no wrong D" in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "delivery.db", "items.csv"]


@pytest.mark.parametrize(
    ("change", "bank", "message"),
    [
        (pl.col("a") / 1.7, {}, "wrong D.*set scaling to 1.7"),
        (pl.col("a"), {"scaling": 1.7}, "wrong D.*set scaling to 1.0"),
        (-pl.col("b"), {}, "reversed sign"),
        (-pl.col("b") * pl.col("a"), {}, "reversed sign.*intercept"),
        (pl.col("item_id").shuffle(seed=1), {}, "do not belong to these items"),
        (pl.col("item_id").str.reverse() + "x", {}, "no item id is in the item file"),
        (
            pl.when(pl.int_range(40) < 5).then(pl.col("item_id").str.to_uppercase()).otherwise("item_id"),
            {},
            "ids that do not match.*4 more",
        ),
        (pl.col("b").cast(pl.String) + "?", {}, "items.csv, line 2: b is"),
        (pl.col("a"), {"dif": {"groups": [{"column": "gender", "reference": "M"}]}}, "no column gender"),
    ],
)
def test_a_misread_bank_is_named(tmp_path, three_pl, change, bank, message):
    items, rows = three_pl
    out = check(tmp_path, items.with_columns(change), rows, status=2, **bank)
    assert pl.Series(out.splitlines()).str.contains(f"^error .*{message}").any(), out


def test_items_that_cannot_show_d_are_not_said_to_confirm_it(tmp_path):
    rng = np.random.default_rng(5)
    bank = three_pl_bank(rng, 6)
    rows = delivered(Programme(bank, bank, test_length=6), 1, rng)
    assert "too few or too alike" in check(tmp_path, item_frame(bank), rows, status=0)


def test_scores_coded_1_and_2_are_an_error(tmp_path, rasch):
    items, rows = rasch
    assert "scores are coded 1, 2" in check(tmp_path, items, rows.with_columns(pl.col("score") + 1), status=2)


def test_an_unknown_reference_group_is_an_error(tmp_path, rasch):
    items, rows = rasch
    dif = {"groups": [{"column": "gender", "reference": "M"}]}
    assert "values are male" in check(
        tmp_path, items, rows.with_columns(gender=pl.lit("male")), status=2, dif=dif
    )


def test_the_statement_for_a_missing_index_runs_and_ends_the_warning(tmp_path, rasch, source_url):
    items, rows = rasch
    items.write_csv(tmp_path / "items.csv")
    columns = "attempt_id TEXT, item_id TEXT, score INT, finished_at BIGINT"
    fill(source_url, f"CREATE TABLE responses ({columns})", responses=rows.head(30))
    configure(tmp_path, source={"url": source_url})
    (warning,) = [row for row in catmon("check", "--format", "json").rows if row["level"] == "warning"]
    fill(source_url, warning["message"].split("you run ")[1])
    assert "warning" not in catmon("check").out


def test_a_source_that_is_down_fails_without_its_password(tmp_path, rasch):
    rasch[0].write_csv(tmp_path / "items.csv")
    url = f"postgresql://catmon:{PASSWORD}@127.0.0.1:{free_port()}/absent"
    configure(tmp_path, source={"url": url})
    for done in (catmon("check", status=1), catmon("init", url, "--force", status=1)):
        assert "refused" in done.err
        assert PASSWORD not in done.out + done.err


def test_a_wrong_item_query_names_its_row(tmp_path, rasch):
    query = "SELECT 'x:1' AS item_id, 0.5 AS b UNION ALL SELECT 'y', 'hard';"
    assert 'row 2: b is "hard"' in check(tmp_path, *rasch, status=2, items={"query": query})
