"""Fits the rule for videos to held-out good ones, so that it forgives only what good videos need."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from linelens.runtime.card import FileRule
from linelens.runtime.result import Verdict

LOOSEST = FileRule(min_run=4, max_share=0.05)
"""No calibration forgives more than this. It is also the rule where there is no good video to measure."""


def frames_that_decide(rule: FileRule, frames: int) -> int:
    """How many bad frames, in a row or not, stop a video of this length."""
    # A file shorter than a run cannot show that a bad frame was a stray one.
    return 1 if frames < rule.min_run else max(2, int(rule.max_share * frames) + 1)


def calibrate_file_rule(good_videos: Iterable[Sequence[Verdict]]) -> FileRule:
    """The strictest rule, with a margin for new videos, that passes each of these that LOOSEST passes.

    Each item holds the verdicts of one held-out good video's frames, in order. Stills are left out, and so are
    videos that are stopped in any case: one odd weld must not loosen the rule for all.
    """
    longest_runs, shares = [], []
    for verdicts in good_videos:
        failed = [verdict in ("reject", "review") for verdict in verdicts]
        runs = [len(list(run)) for is_bad, run in groupby(failed) if is_bad]
        longest = max(runs, default=0)
        if longest < LOOSEST.min_run <= len(failed) and sum(runs) < frames_that_decide(LOOSEST, len(failed)):
            # The margin: a new good video may have a run one frame longer, and twice the bad frames plus two.
            longest_runs.append(longest + 1)
            shares.append((2 * sum(runs) + 2) / len(failed))
    if not shares:
        return LOOSEST
    return FileRule(min(max(longest_runs) + 1, LOOSEST.min_run), min(max(shares), LOOSEST.max_share))
