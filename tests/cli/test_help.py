"""Each command's --help is complete: it agrees with the manual and shows an example that parses."""

import re
import shlex

import pytest
from onnx_support import ROOT, assert_one_line_failure, cli

MANUAL = (ROOT / "docs" / "cli.md").read_text()
SECTIONS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", MANUAL, re.MULTILINE))
COMMANDS = [title.split()[1] for title in SECTIONS if title.startswith("dunnage ")]
each_command = pytest.mark.parametrize("command", COMMANDS)


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def help_of(*command):
    finished = cli(*command, "--help")
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout


def test_the_first_help_lists_the_commands_of_the_manual():
    assert re.findall(r"^  (\w+) +[A-Z].*[^.]$", help_of(), re.MULTILINE) == COMMANDS
    assert len(COMMANDS) == 7


@each_command
def test_every_option_is_described_and_in_the_manual(command):
    text = help_of(command)
    assert text.startswith(f"Usage: dunnage {command} ")
    assert text == cli("help", command).stdout
    assert max(map(len, text.splitlines())) <= 100
    lines = re.search(r"\nOptions:\n(.*?)\n\n", text, re.DOTALL)[1].splitlines()
    assert [line for line in lines if not re.fullmatch(r"  --\S+( \S+)?  +[A-Z]\w.*", line)] == []

    listed = {line.split()[0] for line in lines}
    own = options_in(SECTIONS[f"dunnage {command}"])
    assert listed - own - options_in(SECTIONS["Shared options"]) == set()
    assert own - listed == set()


@each_command
def test_the_example_parses(command):
    example = shlex.split(re.search(r"\nExample:\n  (.*)\n$", help_of(command))[1])
    assert example[:2] == ["dunnage", command] and len(example) > 2
    # Options are taken in order, so the help is reached only if all before it were known.
    assert help_of(*example[1:]) == help_of(command)
    assert_one_line_failure(cli(*example[1:], "--unheard-of", "--help"), "unheard-of", status=2)
