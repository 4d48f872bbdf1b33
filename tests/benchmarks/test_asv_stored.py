"""What asv has stored reads as the rows that were measured."""

import gzip

import pytest
from asv_files import CELLS, as_stored, save, scaled
from timings import timed_rows

from gradnoise.datasets import InputError
from gradnoise.reports import compare, load_results
from gradnoise.reports.html.backend_wording import headline
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.results.asv_tables import write_table
from gradnoise.reports.results.schema import PROVENANCE
from gradnoise.reports.results.table import make_table, to_rows
from gradnoise.reports.studies.reading import read_study


def test_a_bound_has_the_status_that_was_tracked_whatever_the_model_is_called(tmp_path, measured):
    doubted = {
        where: [row | {"status": "unproved"} if row["metric"] == "bound" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubted)
    bounds = load_results(tmp_path).table.query("name in ['matrix-published', 'worst-case']")
    assert (set(bounds.model), set(bounds.status)) == ({"linear", "logistic"}, {"unproved"})


def test_asv_results_read_as_the_very_rows_that_were_measured(tmp_path, measured):
    save(tmp_path, measured)
    table = load_results(tmp_path).table
    direct = make_table(row for rows in measured.values() for row in rows)
    columns = [name for name in table if name not in PROVENANCE]
    stored, direct = (
        x[columns].sort_values("cell", kind="stable") for x in (table[table.task == "variance"], direct)
    )
    assert to_rows(stored) == to_rows(direct)
    assert set(table.value[table.task == "time"]) == {2e-4}


def test_a_table_from_a_run_that_asv_did_not_keep_is_passed_over(tmp_path, measured):
    save(tmp_path, measured)
    before = load_results(tmp_path).table
    write_table(tmp_path, "a" * 40, "env-0.10.2", as_stored(scaled(measured, 2)))
    assert load_results(tmp_path).table.equals(before)


def test_a_result_without_its_table_opens_but_is_not_judged(tmp_path, measured):
    save(tmp_path, measured)
    (table,) = tmp_path.glob("tables/*/*")
    table.write_bytes(gzip.compress(b'{"version": 2}'))
    with pytest.raises(InputError, match="newer gradnoise"):
        load_results(tmp_path)
    table.write_bytes(b"cut")
    with pytest.raises(InputError, match=f"{table.name} is damaged"):
        load_results(tmp_path)
    table.unlink()
    assert len(load_results(tmp_path).table.query("metric == 'variance'")) == len(CELLS)
    with pytest.raises(InputError, match="table for this result is missing"):
        compare(None, "a" * 40, asv_results=tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('gradnoise\\", 1,', 'gradnoise\\", 2,'), "newer gradnoise"),
        (lambda text: text.replace("gradnoise", "other"), "no gradnoise results"),
    ],
)
def test_results_that_cannot_be_read_say_why(tmp_path, measured, damage, cause):
    save(tmp_path, measured)
    (file,) = tmp_path.glob("*/*.json")
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=cause):
        load_results(tmp_path)


def test_asv_tracks_the_ratios_and_its_results_give_the_same_verdicts(tmp_path, measured):
    cells = [cell for cell in read_study("full").cells() if cell.sweep == "Time on real data"]
    rows = timed_rows(
        lambda name, _, process: (
            {
                "numpy": 3,
                "jax": 1 + process / 10,
            }.get(name, 9)
            * 1e-4
        ),
        cells,
    )
    steps = {cell.key: [row for row in rows if row["cell"] == cell.key] for cell in cells}
    save(tmp_path, measured, steps=steps)
    stored, direct = (
        [verdict for view in sweep_views(table) for _, verdict in view.contests]
        for table in (load_results(tmp_path).table, make_table(rows))
    )
    assert len(stored) == len(direct) == 6
    for ours, theirs in zip(stored, direct, strict=True):
        assert (headline(ours), ours.lead) == ("Use JAX.", pytest.approx(theirs.lead))
        assert ours.best.ratio == pytest.approx(theirs.best.ratio)
