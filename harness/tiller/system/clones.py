"""Copies a file by sharing its blocks, on a disk that can: APFS, Btrfs or XFS."""

import ctypes
import fcntl
import os
import sys
from functools import cache

_FICLONE, _CLONE_NOFOLLOW = 0x40049409, 1


def clone(source: str, target: str) -> bool:
    """Of a regular file, to a new name. False, with nothing made, where the disk cannot."""
    if sys.platform == "darwin":
        return not _libc().clonefile(os.fsencode(source), os.fsencode(target), _CLONE_NOFOLLOW)
    with open(source, "rb", buffering=0) as old, open(target, "xb", buffering=0) as new:
        try:
            fcntl.ioctl(new, _FICLONE, old.fileno())
        except OSError:
            os.unlink(target)
            return False
        os.fchmod(new.fileno(), os.fstat(old.fileno()).st_mode)
    return True


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
