"""Runs the code blocks of one page of the manual, in order, against the installed package.

A block's language says what is done with it, and one that nothing here can run is a failure. With
title="NAME" after the language it is saved under that name, and a later block must use it.
"""

import importlib.util
import re
import shlex
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from installation import environment, run
from markdown_it import MarkdownIt
from onnx_support import DEVICES, ROOT
from stand_ins import STAND_INS, make_stand_ins

# The commands that are not run. Their syntax is checked, and that the files they name exist.
NOT_RUN = {
    r"\./dev ": "the tests run under it",
    r"(sudo )?cmake --install ": "tests/package does it",
    r"(python3? -m )?pip |sudo apt-get ": "it installs; the tests of the wheel do it",
    r"python3? bench/|build/bench/|(build/)?dunnage (bench|doctor)": "it measures, for long",
    r"dask |python3? examples/score_folder": "it takes a cluster; tests/examples starts one",
    r"python3? examples/chat": "it downloads a model; tests/examples runs its engines",
    r"python3? tests/|build/test/|pytest ": "it is a longer run of these tests",
}
TOO_LARGE_TO_INSTALL = ["optimum", "torch"]

FRAGMENT = """
#include <dunnage/dunnage.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline dunnage_status checked(dunnage_status status, int line)
{{
    if (status && status != DUNNAGE_TIMEOUT) {{
        fprintf(stderr, "line %d: %s\\n", line, dunnage_error_message());
        exit(1);
    }}
    return status;
}}
{checks}
{functions}
int main(int argc, char **argv)
{{
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_device_open(argv[argc - 1], NULL, &device);
    dunnage_queue_create(device, NULL, &queue);
{statements}
    return dunnage_queue_finish(queue);
}}
"""
FUNCTIONS = re.compile(r"(static [^;]*?\n\{\n.*?\n\}\n+)*", re.DOTALL)
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wno-unused-parameter"]


@dataclass
class Block:
    language: str
    title: str | None
    code: str
    line: int  # Of its first line of code.


def blocks_of(text):
    for token in MarkdownIt().parse(text):
        if token.type in ("fence", "code_block"):
            info = re.fullmatch(r'(\w+)(?: title="([\w.]+)")?', token.info)
            assert info, f"line {token.map[0] + 1}: a block needs its language; for output, text"
            yield Block(info[1], info[2], token.content, token.map[0] + 2)


def commands_of(script):
    """Each without its comment, and without the variables that are set for it."""
    for line in script.replace("\\\n", " ").splitlines():
        if command := re.sub(r"^(\w+=\S* +)*|(^| +)#.*", "", line):
            yield command


class Page:
    def __init__(self, name, text, prefix, folder):
        self.name, self.prefix, self.folder = name, prefix, folder
        self.blocks = list(blocks_of(text))
        own = {"HOME": str(folder), "CMAKE_GENERATOR": "Ninja"}  # ./dev does not install make.
        self.options = {"cwd": folder, "env": environment(prefix) | own}
        self.python = ""  # The blocks so far, which later ones build on.

    def check(self):
        make_stand_ins(self.folder, self.prefix)
        for index, block in enumerate(self.blocks):
            try:
                if block.title:
                    self.save(block, self.blocks[index + 1 :])
                else:
                    assert hasattr(self, f"run_{block.language}"), "nothing runs this language"
                    getattr(self, f"run_{block.language}")(block)
            except AssertionError as failure:
                failure.add_note(f"in the block at {self.name}:{block.line}")
                raise
        if self.python:
            run(sys.executable, "-c", self.python, **self.options)

    def save(self, block, later):
        user = "cmake " if block.title == "CMakeLists.txt" else block.title
        scripts = [b.code for b in later if b.language in ("sh", "console")]
        used = [c for script in scripts for c in commands_of(script) if not self.is_exempt(c)]
        used += [b.code for b in later if b.language in ("c", "cmake", "python")]
        assert any(user in code for code in used), f"no later block uses {block.title}"
        (self.folder / block.title).write_text(block.code)

    def run_text(self, block):
        assert not re.search(r"dunnage[_.]\w+\(|^\$ ", block.code, re.MULTILINE), "this is code"

    def numbered(self, line, code):
        return f'#line {line} "{self.name}"\n{code}'

    def whole_program(self, block):
        """A fragment is given a device and a queue, and ends at the first call that fails."""
        if "int main(" in block.code:
            return self.numbered(block.line, block.code)
        headers = "".join(path.read_text() for path in self.prefix.glob("include/dunnage/*.h"))
        calls = re.findall(r"^DUNNAGE_API dunnage_status\s+(\w+)", headers, re.MULTILINE)
        functions = FUNCTIONS.match(block.code)[0]
        first_statement = block.line + functions.count("\n")
        return FRAGMENT.format(
            checks="\n".join(
                f"#define {c}(...) checked({c}(__VA_ARGS__), __LINE__)" for c in calls
            ),
            functions=self.numbered(block.line, functions),
            statements=self.numbered(first_statement, block.code.removeprefix(functions)),
        )

    def run_c(self, block):
        (self.folder / "block.c").write_text(self.whole_program(block))
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "dunnage", **self.options))
        run("cc", "-std=c11", *WARNINGS, "block.c", "-o", "block", *flags, **self.options)
        for device in DEVICES:
            printed = run("./block", device, **self.options).splitlines()
            assert printed == re.findall(r"/\* Prints (.*?) \*/", block.code), printed

    def run_cmake(self, block):
        """Only configured: tests/package builds a project of each kind."""
        project = self.folder / f"project{block.line}"
        (project / "third_party").mkdir(parents=True)
        (project / "third_party/dunnage").symlink_to(ROOT)
        (project / "main.c").touch()
        start = "cmake_minimum_required(VERSION 3.22)\nproject(app C)\nadd_executable(app main.c)\n"
        (project / "CMakeLists.txt").write_text(start + block.code)
        sources = f"-DFETCHCONTENT_SOURCE_DIR_DUNNAGE={ROOT}"
        run("cmake", "-S", project, "-B", project / "build", sources, **self.options)

    def run_python(self, block):
        compile(block.code, self.name, "exec")
        imported = [name for name in TOO_LARGE_TO_INSTALL if re.search(rf"\b{name}\b", block.code)]
        missing = [name for name in imported if not importlib.util.find_spec(name)]
        if "dunnage.onnxruntime" in block.code and not any(self.prefix.rglob("*_onnxruntime.so")):
            missing.append("ONNX Runtime's headers")
        if missing:
            warnings.warn(
                f"{self.name}:{block.line} is only compiled, without {missing}", stacklevel=1
            )
        else:
            self.python += "\n" * (block.line - 1 - self.python.count("\n")) + block.code

    @staticmethod
    def is_exempt(command):
        return any(re.match(pattern, command) for pattern in NOT_RUN)

    def run_sh(self, block):
        exempt = [self.is_exempt(command) for command in commands_of(block.code)]
        if not any(exempt):
            run("bash", "-euo", "pipefail", "-c", block.code, **self.options)
            return
        assert all(exempt), "put the commands that can be run in a block of their own"
        run("bash", "-n", "-c", block.code)
        for path in re.findall(r"(?<![\w/])(?:bench|tests)/[\w/.]+", block.code):
            assert (ROOT / path).exists(), path

    def run_console(self, block):
        """The output must be as shown, with ... for any lines, unless it is of a stand-in."""
        before, *exchanges = re.split(r"^\$ ", block.code, flags=re.MULTILINE)
        assert not before, "a transcript starts with a command"
        for exchange in exchanges:
            command, shown = exchange.split("\n", 1)
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            finished = subprocess.run(["bash", "-c", command], **streams, **self.options)
            assert finished.returncode == 0, finished.stdout
            if not any(Path(word).name in STAND_INS for word in command.split()):
                parts = re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)
                pattern = r"(?:.*\n)*".join(map(re.escape, parts))
                assert re.fullmatch(pattern, finished.stdout), finished.stdout
