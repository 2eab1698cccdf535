"""The ways to take up a stream at a point: from its start, or from a snapshot of its `state_dict`."""

from onecopy._loader.protocol import (
    BatchRequest,
    BeginEpoch,
    Epoch,
    Recovery,
    ReplayResult,
    ResumePoint,
    Segment,
)
from onecopy._loader.trainer import stream_problem
from onecopy._loader.trainer.dataloader.progress import ResumeMismatch
from onecopy._loader.transport import dumps

STREAM_REQUEST = BatchRequest(position=0, indices=b"", probe=(), excluded={}).to_bytes()


def _segment(epoch: Epoch, opening: ResumePoint, point: ResumePoint) -> Segment:
    return Segment(
        states={},
        epoch_start=dumps(BeginEpoch(epoch, opening)),
        requests=[(STREAM_REQUEST, point.steps - opening.steps)] if point.steps > opening.steps else [],
        seeds=[] if opening.steps else list(point.seeds),
        checksum=point.checksum,
        first_checksum=opening.checksum or 0,
    )


def resumed_segment(epoch: Epoch, point: ResumePoint) -> Segment:
    """Returns all that an earlier run read of this epoch, as far back as its checkpoint reaches."""
    return _segment(epoch, point.at_start() if point.start else point.at_snapshot(), point)


def stream_recoveries(
    epoch: Epoch, point: ResumePoint, from_start: Recovery, *, goes_on_after_mismatch: bool
) -> list[Recovery]:
    """Puts the ways in order. A snapshot comes first once enough batches have followed it to show a gap."""
    from_snapshot = Recovery([_segment(epoch, point.at_snapshot(), point)])
    if point.checksum is None:
        return [from_snapshot._replace(is_checked=False)]
    if not point.start:
        return [from_snapshot]
    if not point.snapshot_steps:
        return [from_start]
    if not point.has_proven_snapshot:
        return [from_start, from_snapshot]
    return [from_snapshot] if goes_on_after_mismatch else [from_snapshot, from_start]


def resume_mismatch(result: ReplayResult) -> ResumeMismatch:
    return ResumeMismatch(
        f'{stream_problem(result)} To go on all the same, pass on_replay_mismatch="continue".'
    )
