"""Builds the C library with Cargo, and puts it in the wheel."""

import json
import os
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        profile = os.environ.get("VCAST_PROFILE", "release")
        command = ["cargo", "build", "-p", "libvcast", "--profile", profile, "--message-format=json-render-diagnostics"]
        report = subprocess.run(command, cwd=self.root, stdout=subprocess.PIPE, check=True).stdout
        files = (file for line in report.splitlines() for file in json.loads(line).get("filenames", []))
        library = next(file for file in files if file.endswith("/libvcast.so"))
        build_data["force_include"][library] = "vcast/libvcast.so"
        build_data["pure_python"] = False
        # The library is loaded with ctypes, so one wheel serves every Python.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
