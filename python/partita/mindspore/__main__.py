"""Runs a script in which `import mindspore` means this package."""

import runpy
import sys
from pathlib import Path

from partita import mindspore
from partita._tracing.arguments import Promotion

if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
    sys.exit("usage: python -m partita.mindspore SCRIPT.py [ARGUMENTS]")
for name, module in list(sys.modules.items()):
    if name.split(".")[:2] == ["partita", "mindspore"]:
        sys.modules[name.removeprefix("partita.")] = module
mindspore.set_context(mode=mindspore.PYNATIVE_MODE)  # MindSpore's defaults.
mindspore.reset_auto_parallel_context()
Promotion.floats_prevail = True
del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).absolute().parent)
runpy.run_path(sys.argv[0], run_name="__main__")
