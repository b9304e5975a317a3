"""Runs the python and sh examples of the docs. Blocks marked shell install or launch things."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from furniture import write_furniture
from towns import town

import gridproj
from gridproj import shapes
from gridproj.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_inputs(folder):
    gridproj.write(folder / "chair.ply", shapes.chair()[0])
    write_furniture(folder / "my-shapes", 3, 300)
    (folder / "my-tiles").mkdir()
    for seed, name in enumerate(["tile.laz", "my-tiles/a.laz", "my-tiles/b.laz"]):
        cloud = town(8000, seed, codes={})
        del cloud.fields["classification" if seed == 0 else "intensity"]
        gridproj.write(folder / name, gridproj.PointCloud(cloud.points.round(2), cloud.fields))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name != "quick-start.md":  # which makes its own
        write_inputs(tmp_path)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *words = shlex.split(
                re.sub(r"--minutes \d+", "--minutes 0.01", line), comments=True
            )
            words = [
                str(each) for w in words for each in (sorted(Path().glob(w)) if "*" in w else [w])
            ]
            assert program == "gridproj"
            assert not app(words, standalone_mode=False)
            assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("models/**/*.md")], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_page_of_recipe_keys_is_what_the_source_gives():
    generator = runpy.run_path(str(ROOT / "docs/make_recipes.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"]()
