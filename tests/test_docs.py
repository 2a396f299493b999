"""The README and the manual say what is so: their examples run, their links lead somewhere, their options exist.

A page's blocks run in order, in an empty folder with sample_videos/ in it:

- a `python` block always runs, and sees the names of those before it (a `py` block never does);
- `facetrail track` and `facetrail convert` in a shell block run if they name a sample, or only files that are there;
- a `json` block that follows the words "as `NAME`:" is saved under that name.
"""

import re
import shlex
import shutil
import signal
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer

from facetrail.cli.app import build_app, main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?:as `(?P<name>[\w.]+)`:\s+)?^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.M | re.S)
COMMAND = re.compile(r"(?:^|[\s/])facetrail +(?=[a-z-])([^|>#&;\n]*)")
OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
SHELLS = ("sh", "bash", "shell", "console")

every_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)


@cache
def commands():
    root = typer.main.get_command(build_app())
    return {None: root, **root.commands}


def options_of(command):
    return {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}


def command_lines(code):
    return COMMAND.findall(code.replace("\\\n", " "))


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def can_run(verb, *arguments):
    if verb not in ("track", "convert") or {"--help", "--scheduler"} & {*arguments}:
        return False
    given = commands()[verb].make_context(verb, list(arguments)).params
    inputs = given.get("inputs") or [given["source"]]
    extras = filter(None, [given.get("model"), given["scheme"]])
    at_hand = all(Path(path).exists() or str(path).startswith("sample_videos") for path in inputs)
    return at_hand and all(Path(path).exists() for path in extras)


@every_page
def test_the_examples_run(page, samples, tmp_path, monkeypatch, request):
    shutil.copytree(samples, tmp_path / "sample_videos")
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, handler))
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block["language"] == "python":
            blank_lines = "\n" * text.count("\n", 0, block.start("code"))  # so that a traceback gives the page's line
            exec(compile(blank_lines + block["code"], page, "exec"), names)
        elif block["language"] == "json" and block["name"]:
            Path(block["name"]).write_text(block["code"], "utf-8")
        elif block["language"] in SHELLS:
            for arguments in map(shlex.split, command_lines(block["code"])):
                if can_run(*arguments):
                    with pytest.raises(SystemExit) as end:
                        main(arguments)
                    assert end.value.code == 0, arguments


@every_page
def test_every_command_and_option_exists(page):
    spans = re.findall(r"`([^`]+)`", prose_of(page))
    shell = [block["code"] for block in BLOCK.finditer(page.read_text("utf-8")) if block["language"] in SHELLS]
    for line in command_lines("\n".join(shell + spans)):
        verb = None if line.startswith("-") else line.split()[0]
        assert verb in commands(), line
        assert set(OPTION.findall(line)) <= options_of(commands()[verb]), line

    known = set().union(*map(options_of, commands().values()))
    for script in ROOT.glob("benchmarks/**/*.py"):
        known.update(re.findall(r'add_argument\(\s*"(--[\w-]+)', script.read_text("utf-8")))
    assert {option for span in spans if span.startswith("--") for option in OPTION.findall(span)} <= known


def test_every_option_is_in_the_manual():
    named = set(OPTION.findall(" ".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))))
    missing = [
        f"{verb} {each.opts[0]}"
        for verb, command in commands().items()
        for each in command.params
        if verb and each.opts[0].startswith("-") and not named & {*each.opts, *each.secondary_opts}
    ]
    assert not missing


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r'(?:\]\(|(?:src|href)=")(?!\w+:)([^)"\s]+)', re.sub(r"`[^`]*`", "", prose_of(page))):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
