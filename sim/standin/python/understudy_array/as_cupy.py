"""Makes `import cupy` give this package. With pytest, use `-p understudy_array.as_cupy`."""

import sys

import understudy_array

sys.modules["cupy"] = understudy_array
sys.modules["cupy.cuda"] = understudy_array.cuda
sys.modules["cupy.testing"] = understudy_array.testing
