"""Runs the commands of a page of the manual, and compares what they print with what the page shows.

The page is read from top to bottom. Its commands run in one bash, so `export` and `cd` last. They start in an empty
folder with a link `examples` to the repository's. `TIDEGATE_BOOTSTRAP_SERVERS` names the broker, if there is one, and
no other `TIDEGATE_` variable is set.

- A ```console block holds `$ ` commands, each followed by the lines that it prints on both streams. A command goes on
  to the next line after `\\` or `|`. A command with no lines after it must print nothing.
- A line of `...` stands for any lines, or none. Inside a line, `...` stands for any text. Spaces at the end of a line,
  and blank lines at the end of the output, do not count.
- Every command must exit 0, and so must each part of a pipeline. To show another code, make the next command
  `echo $?`, and show the code as its output.
- A block of any language straight after a line `<!-- file: PATH -->` is written to that path.
- A line `<!-- meanwhile: NAME -->` calls the function that the test passed as NAME, with no arguments. It plays the
  rest of the world, such as a producer that writes more records.
- Other blocks, such as ```sh and ```text, are not run. What a command leaves running is killed at the end.
"""

import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.conftest import ROOT

GUIDES = ROOT / "docs/guides"
PARTS = re.compile(
    r"^ *<!-- meanwhile: (?P<event>\S+) -->$"
    r"|^(?: *<!-- file: (?P<path>\S+) -->\n+)?(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class File:
    path: str
    text: str


@dataclass
class Event:
    name: str


@dataclass
class Command:
    text: str
    shown: list[str] = field(default_factory=list)


def commands(block):
    found = []
    for line in block.splitlines():
        if line.startswith("$ "):
            found.append(Command(line.removeprefix("$ ")))
            continue
        assert found, f"a console block starts with a command, not with: {line}"
        if not found[-1].shown and found[-1].text.endswith(("\\", "|")):
            found[-1].text += f"\n{line}"
        else:
            found[-1].shown.append(line)
    return found


def steps(page):
    for part in PARTS.finditer(page.read_text()):
        if part["event"]:
            yield Event(part["event"])
        elif part["path"]:
            yield File(part["path"], textwrap.dedent(part["text"]))
        elif part["language"] == "console":
            yield from commands(textwrap.dedent(part["text"]))


def matches(shown, printed):
    def lines(text):
        return [line.rstrip() for line in text.rstrip().splitlines()]

    def pattern(line):
        return r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"

    expected = "".join(map(pattern, lines("\n".join(shown))))
    return re.fullmatch(expected, "".join(f"{line}\n" for line in lines(printed))) is not None


@contextmanager
def shell(folder, broker):
    """Yields a function that runs a command, and returns its exit code and what it printed."""
    home, script, output = folder / "home", folder / "command.sh", folder / "output"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TIDEGATE_")}
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    # So that the two streams mix as they do on a terminal.
    variables["PYTHONUNBUFFERED"] = "1"
    if broker:
        variables["TIDEGATE_BOOTSTRAP_SERVERS"] = broker
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-o", "pipefail"], cwd=home, env=variables, start_new_session=True, **pipes) as bash:

        def run(text):
            script.write_text(f"{text}\n")
            # A new file, since a job in the background may still hold the last one.
            output.unlink(missing_ok=True)
            line = f"(exit ${{_code:-0}}); source '{script}' </dev/null >'{output}' 2>&1; _code=$?; echo $_code"
            print(line, file=bash.stdin, flush=True)
            return int(bash.stdout.readline()), output.read_text()

        try:
            yield run
        finally:
            os.killpg(bash.pid, signal.SIGKILL)


def follow(page, folder, broker=None, **events):
    """Does what the page says. Returns the folder that its commands ran in."""
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (home / "examples").symlink_to(ROOT / "examples")
    todo = list(steps(page))
    assert any(isinstance(step, Command) for step in todo), f"{page.name} has no command"
    assert {step.name for step in todo if isinstance(step, Event)} == events.keys()
    faults = []
    with shell(folder, broker) as run:
        for step, after in zip(todo, [*todo[1:], None], strict=True):
            if isinstance(step, Event):
                events[step.name]()
            elif isinstance(step, File):
                (home / step.path).parent.mkdir(parents=True, exist_ok=True)
                (home / step.path).write_text(step.text)
            else:
                code, printed = run(step.text)
                if code and not (isinstance(after, Command) and after.text == "echo $?"):
                    faults.append(f"$ {step.text}\nexited {code}, and printed:\n{printed}")
                    break
                if not matches(step.shown, printed):
                    faults.append("\n".join([f"$ {step.text}", *step.shown, "but it printed:", printed]))
    assert not faults, f"{page.name} differs from the product:\n\n" + "\n".join(faults)
    return home
