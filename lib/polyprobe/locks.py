"""A lock that ends with its holder, on a cluster's file systems too."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, LeaseCompromise, SoftFileLease

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LEASE_SECONDS = 180.0  # NFS may show a file's old time for 60


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """flock where it serves, and else a file that its holder keeps touching.

    filelock's own fallback is a plain file, on which any other node would wait for ever.
    """
    with ExitStack() as held:
        needs_lease = "SLURM_JOB_ID" in os.environ  # some mounts confine flock to one node
        try:
            held.enter_context(FileLock(path, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            needs_lease = True
        if needs_lease:
            lease = SoftFileLease(
                path.with_name(f"{path.name}.lease"),
                lease_duration=LEASE_SECONDS,
                heartbeat_interval=LEASE_SECONDS / 12,
                on_compromise=_give_way,
                poll_interval=0.5,
            )
            held.enter_context(lease)
        yield


def _give_way(lost: LeaseCompromise) -> None:
    """We stood still for so long that another took over. Tidying up would harm its files."""
    print(f"Stopping: {lost.lock_file} is no longer ours. Run again.", file=sys.stderr, flush=True)
    os._exit(1)
