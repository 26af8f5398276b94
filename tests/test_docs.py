import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest

import steadfit

matplotlib.use("agg")

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(path):
    return re.findall(r"^```python\n(.*?)^```", path.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("name", [name for name, path in PAGES.items() if examples(path)])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(PAGES[name])), name, "exec"), {})


def test_the_examples_in_docstrings_give_what_they_show():
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for name in steadfit.__all__:
        runner.run(parser.get_doctest(getattr(steadfit, name).__doc__, {}, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    text = PAGES[name].read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
        target = PAGES[name].parent / file
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert PAGES["api.md"].read_text(encoding="utf-8") == page, "run python docs/make_api.py"


@pytest.mark.parametrize(
    ("script", "data", "finding"),
    [
        ("prostate", "prostate/prostate.csv", "F(4, 58) = 1.67, p = 0.169"),
        ("hitters", "subsets/hitters.csv", "size = 6,  chosen_by = bic,  optimal = True"),
        ("outliers", "robust/hbk.csv", "outliers = 10"),
    ],
)
def test_the_analyses(data_dir, script, data, finding, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, str(data_dir / data)])
    runpy.run_path(str(ROOT / "docs" / "examples" / f"{script}.py"))
    assert finding in capsys.readouterr().out
    assert (tmp_path / f"{script}.png").exists()


def test_the_tour_shows_the_robust_fits_winning(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["tour.py", str(tmp_path / "tour.png")])
    runpy.run_path(str(ROOT / "docs" / "examples" / "tour.py"))
    report = capsys.readouterr().out
    least_squares, welsch = map(float, re.findall(r"move by ([\d.]+)", report))
    corrupted, plain, robust = map(float, re.findall(r"error ([\d.]+)%", report))
    assert welsch < least_squares / 10
    assert robust < 0.7 * plain < corrupted
    assert (tmp_path / "tour.png").stat().st_size > 0
