import re
from pathlib import Path

import click
import pytest

from scripts import reference
from w2v.cli import program

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def read_prose(path):
    return re.sub(r"(?ms)^```.*?^```", "", path.read_text("utf-8"))


def list_anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", read_prose(path))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [page for page in PAGES if "tutorial" not in page])
def test_the_examples_run(run_examples, page):
    run_examples(page)


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.build_page(), "run `make reference`"


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_that_is_named_exists(page):
    context = click.Context(program)
    commands = [program.get_command(context, name) for name in program.list_commands(context)]
    flags = {name for command in commands for flag in command.params for name in flag.opts}
    spans = re.findall(r"`([^`]+)`", read_prose(ROOT / page))
    w2v_spans = " ".join(span for span in spans if re.match(r"-[a-z]|w2v ", span))
    assert set(re.findall(r"(?<!\S)-[a-z][a-z-]+", w2v_spans)) <= flags


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "data/README.md"])
def test_every_link_target_exists(page):
    path = ROOT / page
    for name, anchor in re.findall(r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', read_prose(path)):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)
