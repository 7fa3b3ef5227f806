"""How the process on the simulator tells the first one what has become of its test."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# Names the file. A search does not set it, and goes by the exit status.
VARIABLE = "UNDERSTUDY_PYTEST_OUTCOME"

# A search lets a program give up after some faults, but a failed assertion is a wrong result.
# Such a run therefore exits with 0, and leaves this file for the search's check to fail on.
ASSERTION_FILE = "pytest-understudy-assertion"
CHECK = f'if test -e "$TMPDIR/{ASSERTION_FILE}"; then cat "$TMPDIR/{ASSERTION_FILE}"; exit 1; fi'


@dataclass
class Outcome:
    kind: Literal["passed", "failed", "skipped", "xfailed"]
    # The traceback, or the reason.
    text: str = ""
    # What the test has given to `record_property`.
    properties: list[tuple[str, object]] = field(default_factory=list)

    def write(self, path: str) -> None:
        Path(path).write_text(json.dumps(vars(self), default=str))

    @staticmethod
    def read(path: Path) -> Outcome | None:
        """None if the process has ended before it could say."""
        if not path.exists():
            return None
        return Outcome(**json.loads(path.read_text()))
