"""Puts the C library in the wheel, and the Rust sources from which it is built in the sdist."""

import re
import runpy
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Where the sdist keeps the Cargo workspace.
VENDORED = "rust"
BUNDLE = "bindings-c/packaging/bundle.py"
# The libraries that every manylinux system has.
GIVEN = re.compile(r"(libc|libm|libdl|librt|libpthread|libutil|libgcc_s|ld-linux[\w-]*)\.so\.\d+")
# Rust itself needs this version of glibc.
OLDEST_GLIBC = (2, 17)


def platform_tag(library: Path) -> str:
    """Names the oldest glibc that has all that the library asks for, if it needs nothing else of the system."""
    headers = subprocess.run(["objdump", "-p", library], stdout=subprocess.PIPE, check=True, encoding="utf-8").stdout
    architecture = sysconfig.get_platform().removeprefix("linux-")
    versions = [(int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", headers)]
    if "GLIBC_ABI_DT_RELR" in headers:
        versions.append((2, 36))
    if not versions or not all(map(GIVEN.fullmatch, re.findall(r"NEEDED +(\S+)", headers))):
        return f"linux_{architecture}"
    major, minor = max(OLDEST_GLIBC, *versions)
    return f"manylinux_{major}_{minor}_{architecture}"


class CargoHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root).resolve()
        workspace = root / VENDORED if (root / VENDORED).is_dir() else root.parents[1]
        tools = runpy.run_path(str(workspace / BUNDLE))
        self._staging = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            for path in sources(workspace, tools["packages"]("--no-deps")):
                build_data["force_include"][str(path)] = f"{VENDORED}/{path.relative_to(workspace)}"
            return
        staging = Path(self._staging.name)
        tools["bundle"](staging)
        build_data["force_include"][str(staging / "libvcast.so")] = "vcast/libvcast.so"
        licences = f"vcast-{self.metadata.version}.dist-info/licenses"
        build_data["force_include"][str(staging / "licenses")] = licences
        build_data["pure_python"] = False
        # The library is loaded with ctypes, so one wheel serves every Python.
        build_data["tag"] = f"py3-none-{platform_tag(staging / 'libvcast.so')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._staging.cleanup()


def sources(workspace: Path, packages: list[dict[str, Any]]) -> set[Path]:
    """Cargo reads the manifest of every member, and wants each of their targets to exist."""
    files = {workspace / name for name in ("Cargo.toml", "Cargo.lock", "LICENSE-APACHE", "LICENSE-MIT", BUNDLE)}
    for package in packages:
        manifest = Path(package["manifest_path"])
        files |= {manifest, *(Path(target["src_path"]) for target in package["targets"])}
        files |= {file for file in (manifest.parent / "src").rglob("*") if file.is_file()}
    return files
