"""The example project, as its maintainer would use it, with faults planted in a copy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from gradnoise.datasets import InputError
from gradnoise.reports import asv_benchmarks, compare, load_results, run

pytestmark = pytest.mark.slow

LIBRARY = Path("src/tinyvi/__init__.py")
FAULTS = {
    "bias": ("return slopes.mean(0),", "return 1.2 * slopes.mean(0),"),
    "variance": ("PARTICLES = 4", "PARTICLES = 2"),
    "time": ("    noise =", "    __import__('time').sleep(0.001)\n    noise ="),
}
STUDY = {
    "data": "benchmarks/problem.py:model",
    "estimator": "benchmarks/problem.py:ours",
    "family": "diagonal",
    "particles": 4,
    "measure": "variance",
    "draws": 512,
}


def commit():
    subprocess.run(["git", "add", "--all"], check=True)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *author, "commit", "--quiet", "--allow-empty", "--message=change"], check=True)
    return subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()


def plant(fault):
    assert FAULTS[fault][0] in LIBRARY.read_text()
    LIBRARY.write_text(LIBRARY.read_text().replace(*FAULTS[fault]))
    return commit()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A checkout whose library is importable from the working tree, as an editable install is."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/tinyvi", tmp_path / "tinyvi"))
    for name in ("PYTHONPATH", "ASV_PYTHONPATH"):
        monkeypatch.setenv(name, str(Path("src").resolve()))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    subprocess.run(["git", "init", "--quiet"], check=True)
    return commit()


def kinds(result):
    return {finding.kind for finding in result.regressions}


@pytest.mark.parametrize(
    ("fault", "found"),
    [(None, set()), ("bias", {"bias", "bound", "variance"}), ("variance", {"variance", "bound"})],
)
def test_the_gate_measures_each_commits_own_library(fault, found):
    plant(fault) if fault else commit()
    LIBRARY.write_text("raise RuntimeError('the working tree was imported')")
    assert kinds(compare("HEAD~1", "HEAD", measure=True, study=STUDY)) == found


@pytest.mark.parametrize("implements", ['implements="stl"', ""])
def test_the_gate_fails_a_commit_that_loses_its_stop_gradient(implements):
    """That makes the gradient far quieter at the start, and far noisier at the fit."""
    problem, reparam = Path("benchmarks/problem.py"), LIBRARY.read_text()
    problem.write_text(problem.read_text().replace('implements="reparam"', implements))
    LIBRARY.write_text(
        reparam.replace("scale * noise)", "scale * noise) + noise / scale").replace(" + 1 / scale", "")
    )
    commit()
    before = run(STUDY)
    LIBRARY.write_text(reparam)
    commit()
    measured, stored = compare("HEAD~1", "HEAD", measure=True, study=STUDY), compare(before, run(STUDY))
    assert any("at=fit" in each.cell and each.kind == "variance" for each in measured.regressions)
    assert "better" not in {finding.verdict for finding in (*measured.findings, *stored.findings)}
    assert stored.passed != bool(implements) and "not judged at the fit" in " ".join(stored.notes)


def test_the_gate_confirms_a_slowdown(monkeypatch):
    """A millisecond's sleep is tens of times the gradient's cost, on any machine."""
    monkeypatch.setattr("gradnoise.reports.gate.measuring.ROUNDS", 4)
    monkeypatch.setattr("gradnoise.reports.running.contest.BUSY", 2)  # Other tests are running.
    plant("time")
    assert kinds(compare("HEAD~1", "HEAD", measure=True, study=STUDY | {"measure": "loop"})) == {"time"}


def test_a_commit_from_before_the_study_borrows_it_but_no_newer_module(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    Path("src").rename("python")
    Path("benchmarks").rename("../benchmarks")
    commit()
    Path("../benchmarks").rename("benchmarks")
    commit()
    result = compare("HEAD~1", "HEAD", measure=True, study=STUDY)
    assert result.passed and "lacks benchmarks/problem.py" in result.notes[0]
    Path("python/tinyvi/newer.py").touch()
    Path("benchmarks/problem.py").write_text("import tinyvi.newer")
    with pytest.raises(InputError, match=r"No cell could be measured at.*tinyvi\.newer"):
        compare("HEAD~1", "HEAD", measure=True, study=STUDY)


def test_what_would_measure_the_same_code_twice_is_refused():
    problem = Path("benchmarks/problem.py")
    problem.write_text(
        f"import sys; sys.path.insert(0, {str(Path('src').resolve())!r})\n{problem.read_text()}"
    )
    commit()
    for study, cause in (
        (None, "Add study="),
        ({"data": "quadratic"}, "uses no code that"),
        (STUDY | {"estimator": lambda draws: None}, "given as an object"),
        (STUDY, r"imported .*tinyvi/__init__\.py from the working tree"),
    ):
        with pytest.raises(InputError, match=cause):
            compare("HEAD", "HEAD", measure=True, study=study)


def test_the_copy_that_pip_installed_never_stands_in_for_a_commit(tmp_path, monkeypatch):
    """tinyvi takes its particles from a second package, which the study does not name."""
    LIBRARY.write_text(LIBRARY.read_text().replace("PARTICLES = 4", "from tinycore import PARTICLES"))
    Path("core/tinycore").mkdir(parents=True)
    for count in (4, 2):
        Path("core/tinycore/__init__.py").write_text(f"PARTICLES = {count}")
        commit()
    site = shutil.copytree("core", tmp_path / "site-packages")
    (info := site / "tinycore-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tinycore\nVersion: 1\n")
    (info / "RECORD").write_text("tinycore/__init__.py,,\n")
    (info / "direct_url.json").write_text(json.dumps({"url": Path.cwd().as_uri(), "dir_info": {}}))
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert compare("HEAD~1", "HEAD", measure=True, study=STUDY).regressions[-1].ratio == pytest.approx(2, 0.3)
    Path("core/tinycore").rename("lib")  # A build can give a folder another name.
    with pytest.raises(InputError, match="imported tinycore from the copy of the project that pip installed"):
        compare("HEAD~1", commit(), measure=True, study=STUDY)


def test_a_run_measures_again_once_the_library_or_what_it_imports_has_changed():
    Path("src/helper.py").touch()
    LIBRARY.write_text(f"{LIBRARY.read_text()}\n\ndef later():\n    import helper\n")
    first = run(STUDY, "out")
    assert run(STUDY, "out").reused == 1
    Path("src/helper.py").write_text("CHANGED = True")
    assert run(STUDY, "out").reused == 0
    plant("variance")
    assert "variance" in kinds(compare(first, run(STUDY, "out")))


def test_its_own_test_passes_and_then_fails():
    def output():
        return subprocess.run(
            [sys.executable, "-m", "pytest", "tests"], capture_output=True, text=True
        ).stdout

    assert "1 passed" in output()
    plant("bias")
    assert "tinyvi is biased" in output()


def asv(*arguments):
    environment = os.environ | {"HOME": str(Path.cwd().parent)}
    subprocess.run([sys.executable, "-m", "asv", *arguments], env=environment, check=True)


def test_asv_tracks_it_and_the_page_and_the_gate_read_the_results(project, monkeypatch, capfd):
    """asv's own rules hold too: comments, its default folder for results, and ASV_PYTHONPATH."""
    monkeypatch.delenv("PYTHONPATH")
    config = Path("asv.conf.json")
    config.write_text(
        config.read_text().replace('"results_dir": ".asv/results",', "// results are in results")
    )
    study = Path("benchmarks/study.toml")
    study.write_text(
        study.read_text().replace(', "reparam", "stl"', "") + 'measure = "variance"\ndraws = 2048\n'
    )
    asv("machine", "--yes")
    with pytest.raises(subprocess.CalledProcessError):
        asv("run", "--python=same", "--set-commit-hash", project)
    assert f"differs from the commit {project[:8]} in 2 files" in "".join(capfd.readouterr())
    assert not [*Path("results").glob(f"*/{project[:8]}*")]
    project = commit()
    asv("run", "--python=same", "--set-commit-hash", project)
    assert compare(None, project).passed
    asv("run", "--python=same", "--set-commit-hash", plant("variance"))
    assert kinds(compare("HEAD~1", "HEAD")) == {"variance", "bound"}
    results = load_results("results")
    row = results.table.query("metric == 'variance'").iloc[0]
    assert (row.estimator, row.d, row.draws, row.objective) == ("problem.py:ours", 8, 2048, "elbo")
    results.write("page.html")
    assert "bound is exceeded" in Path("page.html").read_text()
    assert set(results.table["at"]) == {"start", "fit"}

    problem = Path("benchmarks/problem.py")  # Measuring now edits the library, as a user might meanwhile.
    edit = f"open({str(LIBRARY.resolve())!r}, 'a').write('# edited')"
    problem.write_text(f"{problem.read_text()}\nif 'EDIT' in __import__('os').environ:\n    {edit}\n")
    asv("run", "--python=same", "--set-commit-hash", last := commit())
    before = load_results("results").table
    monkeypatch.setenv("EDIT", "1")
    asv("run", "--python=same", "--set-commit-hash", last)
    assert "# edited" in LIBRARY.read_text() and load_results("results").table.equals(before)


def test_a_task_that_asv_cannot_track_is_refused():
    Path("accuracy.toml").write_text('data = "diabetes"\nmeasure = "accuracy"')
    with pytest.raises(InputError, match="asv cannot track “accuracy”"):
        asv_benchmarks("accuracy.toml")
