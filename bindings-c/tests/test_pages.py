"""The first program on each language's page runs. .ci/languages installs the libraries, and names the jar VCAST_JAR."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LINK = "$(pkg-config --cflags --libs vcast) -Wall -Wextra -Werror -o hello && ./hello"
GO_MODULE = f"go mod init hello && go mod edit -replace 'vcast.example/vcast={ROOT}/bindings-c/go' && go mod tidy"


@pytest.mark.parametrize(
    ("language", "file", "command"),
    [
        ("c", "hello.c", f"cc hello.c {LINK}"),
        ("cpp", "hello.cpp", f"c++ -std=c++17 hello.cpp {LINK}"),
        ("go", "hello.go", f"{GO_MODULE} && go run -buildvcs=false ."),
        ("java", "Hello.java", 'java -cp "$VCAST_JAR" Hello.java'),
        ("python", "hello.py", "python hello.py"),
    ],
    ids=["c", "cpp", "go", "java", "python"],
)
def test_the_first_program_runs(tmp_path: Path, language: str, file: str, command: str) -> None:
    page = (ROOT / "docs" / f"{language}.md").read_text(encoding="utf-8")
    program = re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)[0]
    # The group gets a name of its own, so that the test meets no other process on this machine.
    (tmp_path / file).write_text(program.replace('"orders"', f'"orders-{os.urandom(8).hex()}"'), encoding="utf-8")
    ran = subprocess.run(command, shell=True, cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=600)
    assert ran.stdout == b"pricer-1: buy 100\n"
