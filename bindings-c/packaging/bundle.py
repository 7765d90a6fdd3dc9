"""Prepares libvcast for a package that holds it: the wheel or the jar. It takes the directory to write to.

VCAST_PROFILE names Cargo's profile; the default is release. VCAST_LIBRARY names a libvcast.so that is built already.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LICENCE_PATTERNS = ("LICENSE*", "LICENCE*", "COPYING*", "NOTICE*", "UNLICENSE*")


def _run(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, encoding="utf-8").stdout


def _build() -> str:
    profile = os.environ.get("VCAST_PROFILE", "release")
    report = _run("cargo", "build", "-p", "libvcast", "--profile", profile, "--message-format=json-render-diagnostics")
    files: list[str] = [file for line in report.splitlines() for file in json.loads(line).get("filenames", [])]
    return next(file for file in files if file.endswith("/libvcast.so"))


def packages(*options: str) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = json.loads(_run("cargo", "metadata", "--format-version=1", *options))["packages"]
    return listed


def _third_party_licences() -> str:
    """Gives the licences of the crates that are linked into the library."""
    tree = _run("cargo", "tree", "-p", "libvcast", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    text = "libvcast contains these Rust crates, and Rust's standard library (MIT OR Apache-2.0).\n"
    for package in packages("--filter-platform", _run("rustc", "--print=host-tuple").strip()):
        if package["source"] and (package["name"], f"v{package['version']}") in linked:
            text += f"\n==== {package['name']} {package['version']}: {package['license']} ====\n"
            directory = Path(package["manifest_path"]).parent
            for file in sorted(file for pattern in LICENCE_PATTERNS for file in directory.glob(pattern)):
                if file.is_file():
                    text += f"\n{file.read_text(encoding='utf-8')}"
    return text


def bundle(directory: Path) -> None:
    """Writes libvcast.so, stripped, and the directory `licenses`."""
    licences = directory / "licenses"
    licences.mkdir(parents=True, exist_ok=True)
    _run("strip", "--strip-unneeded", "-o", str(directory / "libvcast.so"), os.environ.get("VCAST_LIBRARY") or _build())
    for own in ROOT.glob("LICENSE-*"):
        (licences / own.name).write_bytes(own.read_bytes())
    (licences / "THIRD-PARTY").write_text(_third_party_licences(), encoding="utf-8")


if __name__ == "__main__":
    bundle(Path(sys.argv[1]).resolve())
