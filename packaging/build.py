#!/usr/bin/env python3
"""Builds one binary for this machine, and packs it as a wheel, an archive and npm packages."""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY = PACKAGING_DIRECTORY.parent
CRATE = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]
NAME: str = CRATE["name"]
VERSION: str = CRATE["version"]
SYSTEM = sys.platform
CPU = platform.machine().replace("arm64", "aarch64")
NPM_CPUS = {"x86_64": "x64", "aarch64": "arm64"}

STATIC_LINK_ARGS = ["--compatibility", "manylinux2014", "--", "-C", "target-feature=+crt-static"]


def build_wheel(profile: str, output_directory: Path) -> Path:
    """Build the wheel with Cargo's `profile`, and return its path."""
    command = ["maturin", "build", "--locked", "--profile", profile, "--out", str(output_directory)]
    subprocess.run(
        command + (STATIC_LINK_ARGS if SYSTEM == "linux" else []), cwd=PACKAGING_DIRECTORY, check=True
    )
    if SYSTEM == "linux":
        # A static binary also runs on musl systems, but maturin derives the tag from the target name.
        retag = ["wheel", "tags", "--remove", f"--platform-tag=+musllinux_1_1_{CPU}"]
        subprocess.run([*retag, *output_directory.glob("*.whl")], check=True)
    (wheel,) = output_directory.glob("*.whl")
    return wheel


def extract_binary(wheel: Path, directory: Path) -> Path:
    """Extract the executable from `wheel` into `directory`, and return its path."""
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(f"/scripts/{NAME}"))
        binary = Path(archive.extract(member, directory))
    binary.chmod(0o755)
    return binary


def create_package_directory(directory: Path, *files: Path) -> Path:
    """Create `directory` with copies of `files` and the licence, and return it."""
    directory.mkdir()
    for file in (*files, REPOSITORY / "LICENSE"):
        shutil.copy(file, directory)
    return directory


def build_tarball(binary: Path, work_directory: Path, output_directory: Path) -> None:
    """Write a .tar.gz with the name and layout that Cargo.toml declares for `cargo binstall`."""
    directory = create_package_directory(
        work_directory / f"{NAME}-{VERSION}-{SYSTEM}-{CPU}", binary, REPOSITORY / "README.md"
    )
    subprocess.run([binary, "man", directory / "man"], check=True, stdout=subprocess.DEVNULL)
    (directory / "completions").mkdir()
    for shell in ("bash", "zsh", "fish"):
        script = subprocess.check_output([binary, "completions", shell])
        (directory / "completions" / f"{NAME}.{shell}").write_bytes(script)
    shutil.make_archive(str(output_directory / directory.name), "gztar", work_directory, directory.name)


def build_npm_package(directory: Path, fields: Mapping[str, object], output_directory: Path) -> None:
    """Add a package.json with the crate's metadata and `fields` to `directory`, and run `npm pack`."""
    crate_fields = {
        key: CRATE[key] for key in ("version", "description", "license", "repository") if key in CRATE
    }
    manifest = {"name": directory.name, **crate_fields, **fields}
    (directory / "package.json").write_text(json.dumps(manifest, indent=2))
    subprocess.run(
        ["npm", "pack", "--silent", "--pack-destination", output_directory], cwd=directory, check=True
    )


def build_npm_packages(binary: Path, work_directory: Path, output_directory: Path) -> None:
    """Build this platform's binary package, and the launcher package that depends on every platform's."""
    platform_package = create_package_directory(work_directory / f"{NAME}-{SYSTEM}-{NPM_CPUS[CPU]}", binary)
    build_npm_package(platform_package, {"os": [SYSTEM], "cpu": [NPM_CPUS[CPU]]}, output_directory)
    platform_names = [f"{NAME}-{system}-{cpu}" for system in ("darwin", "linux") for cpu in NPM_CPUS.values()]
    launcher_package = create_package_directory(
        work_directory / NAME, PACKAGING_DIRECTORY / "launch.js", REPOSITORY / "README.md"
    )
    dependencies = dict.fromkeys(platform_names, VERSION)
    fields = {"bin": "launch.js", "engines": {"node": ">=26"}, "optionalDependencies": dependencies}
    build_npm_package(launcher_package, fields, output_directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty directory for the packages")
    parser.add_argument("--profile", default="dist", help="Cargo's profile (default: dist)")
    args = parser.parse_args()
    output_directory = args.out.resolve()
    if output_directory.exists() and any(output_directory.iterdir()):
        parser.error(f"{output_directory} is not empty")
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        binary = extract_binary(build_wheel(args.profile, output_directory), work_directory)
        build_tarball(binary, work_directory, output_directory)
        build_npm_packages(binary, work_directory, output_directory)


if __name__ == "__main__":
    main()
