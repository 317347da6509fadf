"""Atomic writes, locks and content hashes."""

import hashlib
import json
import os
import platform
import re
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vbench.errors import InputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_MODE = 0o666  # locking needs write access, and the umask would deny it to other users of a shared directory
_HOST_ID = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:8]
# Matches a partial file and its lock file.
_PARTIAL_NAME = re.compile(r"\.{1,2}(?P<name>(?:(?P<host>[0-9a-f]{8})-)?[0-9a-f]{32}\.partial)(?:\.lock)?")
# Some cluster file systems keep locks local to a host, so another host's partial file must also be this old.
_REMOTE_PARTIAL_SECONDS = 24 * 3600
_cleaned_directories: set[Path] = set()


@contextmanager
def atomic(path: Path, follow_symlinks: bool = True) -> Iterator[Path]:
    """Yield a hidden path that replaces `path` only if the block succeeds. An existing file keeps its mode."""
    if path.exists() and not path.is_file():  # renaming onto /dev/stdout, say, would replace it
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if follow_symlinks and path.is_symlink():
        path = Path(os.path.realpath(path))
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        mode = None
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent.absolute() not in _cleaned_directories:
        _remove_stale_partials(path.parent)
    partial = path.with_name(f".{_HOST_ID}-{uuid.uuid4().hex}.partial")
    with _own_partial(partial, blocking=True):
        if mode is not None:
            partial.touch(mode | stat.S_IRUSR | stat.S_IWUSR)  # a private file is private while it is written too
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        if mode is not None:
            with suppress(OSError):  # some file systems have no modes
                partial.chmod(mode)
        partial.replace(path)


@contextmanager
def _own_partial(partial: Path, blocking: bool) -> Iterator[None]:
    """Hold the lock that shows that the writer of `partial` is alive, and remove both files on exit."""
    partial_lock = lock(partial)
    with partial_lock.acquire(blocking=blocking):
        try:
            yield
        finally:
            partial.unlink(missing_ok=True)
            with suppress(OSError):  # Windows cannot remove an open file
                os.unlink(partial_lock.lock_file)


def _remove_stale_partials(directory: Path) -> None:
    """Remove the partial files whose writers were killed."""
    _cleaned_directories.add(directory.absolute())
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(directory)
    for match in filter(None, map(_PARTIAL_NAME.fullmatch, names)):
        partial = directory / f".{match['name']}"
        # filelock.Timeout is an OSError, and means that the writer is alive.
        with suppress(OSError):
            modified_time = (partial if partial.exists() else directory / match[0]).stat().st_mtime
            if match["host"] == _HOST_ID or time.time() - modified_time > _REMOTE_PARTIAL_SECONDS:
                with _own_partial(partial, blocking=False):
                    pass


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def read_text(path: Path) -> str:
    """Read a user's UTF-8 file, or raise InputError."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def require_writable(folder: Path) -> None:
    """Create a run's output directory, check that it is writable, and remove what killed runs left in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    _cleaned_directories.clear()  # each run scans a directory once, however long the process lives
    _remove_stale_partials(folder)


def lock(path: Path) -> "BaseFileLock":
    """Return an unacquired lock on `path` that any user can take. The system releases it if its holder dies."""
    from filelock import FileLock  # slow to import, and `--help` does not need it

    lock_path = path.with_name(f".{path.name}.lock")
    # FileLock sets the mode only of a file that it creates.
    with suppress(OSError, NotImplementedError):
        status = lock_path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and stat.S_IMODE(status.st_mode) != _LOCK_MODE:
            lock_path.chmod(_LOCK_MODE, follow_symlinks=False)
    return FileLock(lock_path, mode=_LOCK_MODE)


def content_hash(path: Path, member_hash: Callable[[Path], str] | None = None) -> str:
    """SHA-256 of a file, or of a folder's visible members and their names."""
    if path.is_dir():
        members = sorted(member for member in path.iterdir() if not member.name.startswith("."))
        return value_hash([(member.name, (member_hash or content_hash)(member)) for member in members])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_hash(value: Any) -> str:
    """SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
