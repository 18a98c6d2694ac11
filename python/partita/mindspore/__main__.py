"""Runs a script in which `import mindspore` means this package."""

import runpy
import sys
from pathlib import Path

from partita.mindspore._script import take_over

if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
    sys.exit("usage: python -m partita.mindspore SCRIPT.py [ARGUMENTS]")
if not Path(sys.argv[1]).is_file():
    sys.exit(f"partita: error: there is no file {sys.argv[1]}")
take_over()
del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).absolute().parent)
runpy.run_path(sys.argv[0], run_name="__main__")
