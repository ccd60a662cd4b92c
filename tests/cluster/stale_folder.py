"""Mounts a folder as Linux's NFS client would show it, for kernels that have no NFS: stale_folder.py FOLDER MOUNT

A name that was found absent stays so for a minute, unless this host makes it or opens the folder that would hold it.
It does not imitate NFS's memory of names that were present, nor of sizes and times.
"""

import errno
import fcntl
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

import mfusepy

REMEMBERED_SECONDS = 60


class StaleFolder(mfusepy.Operations):
    use_ns = True

    def __init__(self, root):
        self.root = root
        self.absent = defaultdict(dict)

    def _made(self, path):
        folder, name = os.path.split(path)
        self.absent[folder].pop(name, None)
        for stale in [each for each in list(self.absent) if f"{each}/".startswith(f"{path}/")]:
            self.absent.pop(stale, None)
        return self.root + path

    def getattr(self, path, fh=None):
        folder, name = os.path.split(path)
        if not fh and time.monotonic() < self.absent[folder].get(name, 0):
            raise mfusepy.FuseOSError(errno.ENOENT)
        try:
            status = os.fstat(fh) if fh else os.lstat(self.root + path)
        except FileNotFoundError:
            self.absent[folder][name] = time.monotonic() + REMEMBERED_SECONDS
            raise
        fields = {key: getattr(status, key) for key in ("st_mode", "st_nlink", "st_size", "st_ino")}
        return fields | {key: getattr(status, f"{key}_ns") for key in ("st_atime", "st_mtime", "st_ctime")}

    def opendir(self, path):
        self.absent.pop(path, None)
        return 0

    def readdir(self, path, fh):
        # The C library would skip an entry that has no inode number.
        return [(each.name, {"st_ino": each.inode(), "st_mode": 0}, 0) for each in os.scandir(self.root + path)]

    def create(self, path, mode, flags):
        return os.open(self._made(path), flags, mode)

    def mkdir(self, path, mode):
        Path(self._made(path)).mkdir(mode)

    def rename(self, old, new):
        Path(self.root + old).rename(self._made(new))

    def symlink(self, path, target):
        Path(self._made(path)).symlink_to(target)

    def link(self, path, target):
        os.link(self.root + target, self._made(path))

    def readlink(self, path):
        return str(Path(self.root + path).readlink())

    def unlink(self, path):
        Path(self.root + path).unlink()

    def rmdir(self, path):
        Path(self.root + path).rmdir()

    def chmod(self, path, mode):
        Path(self.root + path).chmod(mode)

    def utimens(self, path, times=None):
        os.utime(self.root + path, ns=times or (time.time_ns(),) * 2)

    def truncate(self, path, length, fh=None):
        os.truncate(fh or self.root + path, length)

    def open(self, path, flags):
        return os.open(self.root + path, flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def flock(self, path, fh, op):
        fcntl.flock(fh, op)

    def release(self, path, fh):
        os.close(fh)


if __name__ == "__main__":
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    mfusepy.FUSE(StaleFolder(sys.argv[1]), sys.argv[2], foreground=True, allow_other=True, use_ino=True, **uncached)
