"""scripts/check-layers finds each kind of fault."""

import layers
import pytest


def faults(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return [*layers.include_faults(root), *layers.import_faults(root)]


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("engine/a.cc", '#include "planner/planner.h"', "may not include planner/planner.h"),
        ("graph/define/a.h", '#include "graph/ops/families.h"', "may not include graph/ops"),
        ("planner/a.cc", '#include "collectives/control.h"', "may not include collectives"),
        ("collectives/a.cc", "#include <mpi.h>", "may not include mpi.h"),
        ("launch/new/a.cc", "", "give its folder a row"),
        ("python/partita/_new.py", "", "give it a layer"),
        ("python/partita/_tensor.py", "from partita import ops", "may not import partita.ops"),
        ("python/partita/train.py", "from partita import Tensor", "may not import partita"),
        ("python/partita/train.py", "def f():\n import partita.ops", "inside a function"),
        ("python/partita/train.py", "from . import ops", "relative import"),
        ("python/partita/ops/_b.py", "from partita.ops._a import x", "import each other"),
    ],
)
def test_a_fault_is_named(tmp_path, file, text, fault):
    clean = {
        "engine/b.cc": '#include "tensor/shape.h"\n#include "engine/a.h"',
        "python/partita/__init__.py": "from partita import ops",
        "python/partita/ops/__init__.py": "",
        "python/partita/ops/_a.py": "from partita.ops import _b",
        "python/partita/ops/_b.py": "",
    }
    assert faults(tmp_path, clean) == []
    (found,) = faults(tmp_path, {file: text})
    assert fault in found
