"""What a child process finds for `import cupy`. The import below replaces this module."""

import understudy_array.as_cupy  # noqa: F401
