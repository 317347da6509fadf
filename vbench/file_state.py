"""Notice that a file has changed, usually without reading it."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import Self

type HashFunction = Callable[[Path], str]


@dataclass(frozen=True)
class HashedFile:
    """A file or directory, with its content hash and its signature at the time of hashing."""

    path: Path
    content_hash: str
    signature: Hashable

    @classmethod
    def from_path(cls, path: Path, hash_file: HashFunction) -> Self:
        """Hash a file. The signature is read first, so that a write during the hashing shows later."""
        signature = read_signature(path)
        return cls(path, hash_file(path), signature)

    def is_unchanged(self, hash_file: HashFunction) -> bool:
        """Return whether the content is the same. Another node may see another signature for the same file."""
        signature = read_signature(self.path)
        return signature is not None and (signature == self.signature or hash_file(self.path) == self.content_hash)


def read_signature(path: Path | str) -> Hashable:
    """Return a value that changes when the file, or a visible member of the directory, does. None if it is absent."""
    try:
        status = os.stat(path)
        if not S_ISDIR(status.st_mode):
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    except OSError:
        return None
    return tuple((name, read_signature(os.path.join(path, name))) for name in names)
