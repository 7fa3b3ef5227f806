"""How the process on the simulator tells the first one what has become of its test."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

# Names the file. A search does not set it, and goes by the exit status.
VARIABLE = "UNDERSTUDY_PYTEST_OUTCOME"


@dataclass
class Outcome:
    kind: Literal["passed", "failed", "skipped", "xfailed"]
    # The traceback, or the reason.
    text: str = ""

    def write(self, path: str) -> None:
        Path(path).write_text(json.dumps(asdict(self)))

    @staticmethod
    def read(path: Path) -> Outcome | None:
        """None if the process has ended before it could say."""
        if not path.exists():
            return None
        return Outcome(**json.loads(path.read_text()))
