"""Makes `import cupy` give this package, here and in the processes that this one starts.

Use `pytest -p understudy_array.as_cupy`, or `python3 -m understudy_array.as_cupy SCRIPT [ARG...]`.
"""

import os
import sys
from pathlib import Path

import understudy_array

sys.modules["cupy"] = understudy_array
sys.modules["cupy.cuda"] = understudy_array.cuda
sys.modules["cupy.testing"] = understudy_array.testing

_alias = str(Path(__file__).with_name("_alias"))
if os.getenv("PYTHONPATH"):
    os.environ["PYTHONPATH"] = _alias + os.pathsep + os.environ["PYTHONPATH"]
else:
    os.environ["PYTHONPATH"] = _alias

if __name__ == "__main__":
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
