"""Runs clang-tidy on each translation unit of the build that it has not passed before.

A unit's key is a hash of the linter's version and settings, of the unit's compile command, and of
every file that the compiler has read for it. The keys that have passed are empty files in a cache.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "partita", "tidy")


def output_of(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True)


def files_read() -> dict[str, list[str]]:
    """For each object file that is up to date, all that it was compiled from."""
    records = output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n")
    listed = [record.splitlines() for record in records if "(VALID)" in record]
    return {lines[0].split(": ")[0]: [line.strip() for line in lines[1:]] for lines in listed}


def without_root(data: bytes) -> bytes:
    return data.replace(bytes(ROOT), b"")


@functools.cache
def digest_of(file: str) -> bytes:
    return hashlib.sha256(without_root((BUILD / file).read_bytes())).digest()


def main() -> int:
    # clang-tidy brings no omp.h, and GCC's has an attribute that only GCC knows.
    headers = output_of("g++", "-print-file-name=include").strip()
    linter = ["clang-tidy", "-p", str(BUILD), "-quiet", f"-extra-arg=-idirafter{headers}"]
    linter.append("-extra-arg=-D__malloc__(...)=")
    settings = [*linter, output_of("clang-tidy", "--version"), (ROOT / ".clang-tidy").read_text()]
    sources = files_read()
    CACHE.mkdir(parents=True, exist_ok=True)

    def passes(unit: dict[str, str]) -> bool:
        key = hashlib.sha256(without_root(repr([*settings, unit["command"]]).encode()))
        read = sources.get(re.findall(r" -o (\S+)", unit["command"])[0], [])
        key.update(b"".join(map(digest_of, read)))
        stamp = CACHE / key.hexdigest()
        if read and stamp.exists():
            return True
        done = subprocess.run([*linter, unit["file"]], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout, done.stderr, end="", flush=True)
        elif read:
            stamp.touch()
        return done.returncode == 0

    units = json.loads((BUILD / "compile_commands.json").read_text())
    ours = [unit for unit in units if not re.search(r"/venv/|\.pb\.cc$", unit["file"])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, ours))) else 1


if __name__ == "__main__":
    sys.exit(main())
