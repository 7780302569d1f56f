"""What all the fits of one command share."""

import math
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Run:
    workspace: Path
    """A folder for checkpoints and journals, removed once the finished model is written."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())
