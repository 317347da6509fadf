"""Detect video files that are truncated or still being written. FFmpeg takes most cuts for the end of the file."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from vbench.errors import VideoError

TRUNCATED = "the file is cut short"
_REMUX_HINT = "If it is complete, remux it: ffmpeg -i INPUT -c copy OUTPUT"

_EBML_SEGMENT, _EBML_VOID = 0x18538067, 0xEC
_MAX_EBML_HEADER_BYTES = 12
_TS_SYNC_BYTE = 0x47
_TS_LAYOUTS = ((188, 0), (192, 4), (204, 0))  # a packet's size, and the offset of its sync byte


def check_complete(path: Path, container: InputContainer, stream: av.VideoStream, seconds_read: float) -> None:
    """Raise VideoError if the container promises more than the file holds. `seconds_read` is its last timestamp."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        match container.format.name.split(",")[0]:
            case "avi":
                is_truncated = int.from_bytes(file.read(8)[4:], "little") + 8 > size
            case "gif":
                file.seek(max(0, size - 4096))
                is_truncated = not file.read().rstrip(b"\0\r\n ").endswith(b"\0;")
            case "matroska":
                _check_matroska_elements(file, size)
                is_truncated = _ends_early(container, seconds_read)
            case "mov":
                _check_mp4_fragments(file, size)
                is_truncated = any(entry.pos + entry.size > size for entry in stream.index_entries[-1:])
            case "mpegts":
                is_truncated = _ends_inside_ts_packet(file, size)
            case _:
                is_truncated = _ends_early(container, seconds_read)
    if is_truncated:
        raise VideoError(TRUNCATED)


def _ends_early(container: InputContainer, seconds_read: float) -> bool:
    return (container.duration or 0) / av.time_base > seconds_read + 0.1


def _ends_inside_ts_packet(file: BinaryIO, size: int) -> bool:
    header = file.read(256)
    for packet_size, offset in _TS_LAYOUTS:
        if len(header) > offset + packet_size and header[offset] == header[offset + packet_size] == _TS_SYNC_BYTE:
            return size % packet_size != 0
    return False


def _check_matroska_elements(file: BinaryIO, size: int) -> None:
    """A segment of unknown size was written to a pipe, or has not been finalized.

    A writer that can seek starts the segment with a Void element, which it later overwrites with the seek index.
    """
    previous_id = None
    for element_id, end in _iterate_ebml_elements(file, size):
        if (previous_id, element_id) == (_EBML_SEGMENT, _EBML_VOID):
            raise VideoError(f"the file is still being written, or its writer was interrupted. {_REMUX_HINT}")
        if end is not None and end > size:
            raise VideoError(f"{TRUNCATED} or still being written")
        if element_id == _EBML_SEGMENT and end is not None:
            return
        previous_id = element_id


def _iterate_ebml_elements(file: BinaryIO, size: int) -> Iterator[tuple[int, int | None]]:
    """Yield each element's ID and end offset. An element of unknown size has no end, and its children follow."""
    offset = 0
    while offset < size:
        file.seek(offset)
        header = file.read(_MAX_EBML_HEADER_BYTES).ljust(_MAX_EBML_HEADER_BYTES, b"\x80")
        id_length = 9 - header[0].bit_length()
        size_length = 9 - header[id_length].bit_length()
        if id_length > 4 or size_length > 8:
            raise VideoError(f"the file is damaged at byte {offset}")
        unknown_size = (1 << 7 * size_length) - 1
        data_size = int.from_bytes(header[id_length : id_length + size_length]) & unknown_size
        offset += id_length + size_length
        end = None if data_size == unknown_size else offset + data_size
        yield int.from_bytes(header[:id_length]), end
        offset = end or offset


def _check_mp4_fragments(file: BinaryIO, size: int) -> None:
    """Every fragment is valid alone, so only the closing `mfra` box or an index of all fragments shows the end."""
    boxes = list(_iterate_mp4_boxes(file, 0, size))
    types = [box_type for box_type, _, _ in boxes]
    movie_types = [
        child_type
        for box_type, start, end in boxes
        if box_type == b"moov"
        for child_type, _, _ in _iterate_mp4_boxes(file, start, end)
    ]
    if b"mvex" not in movie_types or b"mfra" in types:
        return
    if b"sidx" in types:
        fragment_count = _read_reference_count(file, boxes[types.index(b"sidx")][1])
        if 1 < fragment_count <= min(types.count(b"moof"), types.count(b"mdat")):
            return
    raise VideoError(
        f"the fragmented MP4 has no closing index (mfra), so it may be cut short or still being written. {_REMUX_HINT}"
    )


def _iterate_mp4_boxes(file: BinaryIO, offset: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type, and the payload's start and end offsets, of each box from `offset` to `end`."""
    while offset + 8 <= end:
        file.seek(offset)
        box_size, box_type, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header_size = 8
        if box_size == 1:
            box_size, header_size = large_size, 16
        if box_size < header_size:  # 0 means that the box runs to the end
            box_size = end - offset
        yield box_type, offset + header_size, min(end, offset + box_size)
        offset += box_size


def _read_reference_count(file: BinaryIO, sidx_start: int) -> int:
    file.seek(sidx_start)
    payload = file.read(32)
    count_offset = 22 if payload.startswith(b"\0") else 30  # version 1 has 64-bit times
    return int.from_bytes(payload[count_offset : count_offset + 2])
