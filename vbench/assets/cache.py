"""Where assets lie on this machine, how they get there, and which bytes they hold."""

import contextlib
import http.client
import os
import shutil
import tempfile
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from vbench import files
from vbench.assets.table import ALL, HUB, Asset
from vbench.errors import InputError
from vbench.progress import create_progress_bar

_SILENCE_TIMEOUT = 120
_LOCK_POLL_SECONDS = 0.5
_LFS_POINTER_PREFIX = b"version https://git-lfs"
_HEADER_BYTES = 256
_stand_ins: dict[Asset, Path | None] = {}


def cache_dir() -> Path:
    return Path(os.environ.get("VBENCH_CACHE_DIR") or "~/.cache/vbench").expanduser()


def path_of(asset: Asset) -> Path:
    return _stand_ins.get(asset) or cache_dir() / asset.name


@contextlib.contextmanager
def standing_in(asset: Asset, path: Path | None) -> Iterator[None]:
    """Use the file at `path`, if one is given, for `asset`."""
    if path is not None and not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path is not None and _read_header(path).startswith(_LFS_POINTER_PREFIX):
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in its repository.")
    _stand_ins[asset] = path
    try:
        yield
    finally:
        del _stand_ins[asset]


def fetch(asset: Asset, on_progress: Callable[[], None] = lambda: None) -> Path:
    """The asset's path, after downloading it if it is absent. A file that is already there is used as it is."""
    path = path_of(asset)
    if _is_cached(asset):
        return path
    url, member = _source(asset)
    try:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise OSError("HF_HUB_OFFLINE is set")
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock_download(asset, on_progress):
            if not _is_cached(asset):
                _download(asset, url, member, on_progress)
    except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, KeyError) as error:
        what = f"{member} from the zip at {url}" if member else url
        cause = f"the cached file is {cached}, and {error}" if (cached := _describe_cached_file(asset)) else error
        raise InputError(f"Cannot get {asset.name}: {cause}.\n  Download {what}\n  and put it at {path}") from None
    return path


def _is_cached(asset: Asset) -> bool:
    return path_of(asset).is_file() and not _describe_cached_file(asset)


def _describe_cached_file(asset: Asset) -> str:
    """Return what the cached file is if it cannot be the asset, or else an empty string."""
    try:
        return _describe_placeholder(asset, _read_header(path_of(asset)))
    except OSError:
        return ""


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _describe_placeholder(asset: Asset, header: bytes) -> str:
    """Return what a file that starts with `header` is if a server sent it in place of `asset`, or else ""."""
    if header.startswith(_LFS_POINTER_PREFIX):
        return "a Git LFS pointer"
    if header.lstrip().startswith(b"<") and b"\0" not in header:
        return "a web page"
    if not header:
        return "empty"
    # Without a published hash, nothing else would reject an error message that came with status 200.
    is_text = header.isascii() and b"\0" not in header
    if asset.sha256 is None and is_text and not (asset.name.endswith(".json") and header.lstrip().startswith(b"{")):
        return "a text message"
    return ""


@contextlib.contextmanager
def _lock_download(asset: Asset, on_progress: Callable[[], None]) -> Iterator[None]:
    """Lock by URL, since a zip holds several assets. Waiting counts as progress: the holder has its own timeout."""
    download_lock = files.lock(cache_dir() / files.value_hash(asset.url)[:16])
    while not download_lock.is_locked:
        with contextlib.suppress(TimeoutError):
            download_lock.acquire(timeout=_LOCK_POLL_SECONDS)
        on_progress()
    try:
        yield
    finally:
        download_lock.release()


def fetch_all(assets: Iterable[Asset], on_progress: Callable[[], None] = lambda: None) -> None:
    """Fetch all that can be had, and name the rest in one error."""
    problems = []
    for asset in dict.fromkeys(assets):
        try:
            fetch(asset, on_progress)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))


def _source(asset: Asset) -> tuple[str, str | None]:
    if mirror := os.environ.get("VBENCH_MIRROR"):
        return f"{mirror.rstrip('/')}/{urllib.parse.quote(asset.name)}", None
    return asset.url.replace(HUB, (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/"), 1), asset.member


def _download(asset: Asset, url: str, member: str | None, on_progress: Callable[[], None]) -> None:
    if member is None:
        with _installing(asset) as target:
            _receive(url, target, on_progress)
        return
    with tempfile.TemporaryFile(dir=path_of(asset).parent) as download:
        _receive(url, download, on_progress)
        with zipfile.ZipFile(download) as archive:
            for each in {asset, *(other for other in ALL if other.url == asset.url and not _is_cached(other))}:
                with _installing(each) as target, archive.open(str(each.member)) as source:
                    shutil.copyfileobj(source, target)


@contextlib.contextmanager
def _installing(asset: Asset) -> Iterator[IO[bytes]]:
    with files.atomic(path_of(asset)) as partial:
        with partial.open("w+b") as target:
            yield target
            target.seek(0)
            if placeholder := _describe_placeholder(asset, target.read(_HEADER_BYTES)):
                raise OSError(f"what arrived is {placeholder}")
        found = files.content_hash(partial)
        if asset.sha256 is None:
            files.write_text(_receipt(asset), found)
        elif found != asset.sha256:
            raise OSError(f"what arrived has SHA-256 {found}, not {asset.sha256}")


def _receipt(asset: Asset) -> Path:
    return path_of(asset).with_name(f"{path_of(asset).name}.sha256")


def is_published(asset: Asset, digest: str) -> bool:
    """Return whether `digest` is the published hash or, where none is known, the hash of what was downloaded."""
    if asset.sha256 is None:
        has_receipt = _receipt(asset).is_file() and files.read_text(_receipt(asset)).split()[:1] == [digest]
        return has_receipt and _is_cached(asset)
    return digest == asset.sha256


def _receive(url: str, target: IO[bytes], on_progress: Callable[[], None]) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": "vbench-harness"})
    with urllib.request.urlopen(request, timeout=_SILENCE_TIMEOUT) as response:
        size = int(response.headers.get("Content-Length", 0)) or None
        with create_progress_bar(_get_file_name(url), size, unit="B", unit_scale=True) as bar:
            while block := response.read(1 << 20):
                bar.update(target.write(block))
                on_progress()
        if size and target.tell() != size:
            raise OSError(f"the download broke off after {target.tell()} of {size} bytes")


def _get_file_name(url: str) -> str:
    return urllib.parse.urlsplit(url).path.rsplit("/", 1)[-1]


def remembered_hash(path: Path) -> str:
    """`content_hash` for gigabytes of weights: a file is read again only when it has changed."""
    if path.is_dir():
        return files.content_hash(path, remembered_hash)
    stat = path.stat()
    if stat.st_size < 1 << 24:
        return files.content_hash(path)
    state = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    memo = cache_dir() / ".hashes" / files.value_hash(state)
    with contextlib.suppress(OSError):
        return memo.read_text()
    digest = files.content_hash(path)
    with contextlib.suppress(OSError):  # a shared cache may be read-only
        files.write_text(memo, digest)
    return digest
