"""Runs a framework's loaders under the probe of `onecopy profile`."""

import sys
import textwrap

from onecopy._profile import job


def measured_loaders(code):
    """Returns each loader that gave a batch, with how many it gave, in the order of their first use."""
    trace = job.run([sys.executable, "-c", textwrap.dedent(code)], job.Limits(None, None, 300))
    assert trace.exit_code == 0
    (trainer,) = trace.trainers.values()
    return [(trainer.loaders[number], count) for number, count in trainer.batches.items()]
