"""Read video files with PyAV, giving the pixels that decord gives VBench."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from vbench.errors import VideoError
from vbench.video.completeness import TRUNCATED, check_complete
from vbench.video.conversion import DecodedFrame, FrameConverter
from vbench.video.source import DEFAULT_FPS, MAX_BYTES, MAX_FRAMES, MAX_SIDE, Frame, StillFrame, TooLarge, VideoInfo
from vbench.video.timing import choose_frame_rate, compute_repeat_counts

_OPEN_OPTIONS = {
    # Playlists and concat scripts are left out: they would make FFmpeg open other files or addresses.
    "format_whitelist": "mov,matroska,avi,gif,mpegts,mpeg,flv,asf,ogg,yuv4mpegpipe,mxf,nut,ivf",
    "protocol_whitelist": "file",
    # Opening a file otherwise decodes its first frames, however huge they are, and throws them away.
    # In MP4 and MOV, only the decoders of these three codecs report the frame size, which cannot exceed 8,191.
    "codec_whitelist": "mpeg4,h263,h261",
}
# In these containers the frame rate is a header field, which the timestamps may contradict.
_NOMINAL_RATE_FORMATS = ("matroska,webm", "avi", "flv", "asf", "mpegts", "nut", "ivf")
_GIF_TICKS_PER_SECOND = 100


@dataclass(frozen=True)
class VideoFile:
    """A file that FFmpeg decodes. With `repeat_gif_frames`, a GIF's frames are repeated by their duration."""

    path: Path
    repeat_gif_frames: bool = False

    def probe(self) -> VideoInfo:
        """Count the packets, since headers can be wrong about the number of frames and their rate."""
        with self._open() as (container, stream):
            fps = float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
            width, height = stream.codec_context.width, stream.codec_context.height
            if not width or not height:
                width, height = self._decode_frame_size()
            VideoInfo(width, height, 1, fps)  # refuses a huge frame before the file is read
            packets = _summarize_packets(container, stream)
            if container.format.name in _NOMINAL_RATE_FORMATS and packets.span_seconds:
                fps = choose_frame_rate(fps, packets.frame_count, packets.span_seconds, float(stream.time_base or 0))
            codec = stream.codec_context.codec.canonical_name
            info = VideoInfo(width, height, packets.frame_count, fps, codec)
            check_complete(self.path, container, stream, packets.end_seconds + 1.5 / fps)
        durations = self._read_gif_durations() if codec == "gif" else []
        frame_count = sum(compute_repeat_counts(durations))
        if frame_count > info.frames:
            return VideoInfo(width, height, frame_count, _GIF_TICKS_PER_SECOND / min(durations), codec, True)
        return info

    def frames(self) -> Iterator[Frame]:
        """Yield the frames in display order."""
        repeat_counts = chain(compute_repeat_counts(self._read_gif_durations()), repeat(1))
        with self._open() as (container, stream), closing(decode_stream(container, stream)) as frames:
            for frame, count in zip(frames, repeat_counts, strict=False):
                yield from repeat(frame, count)

    def comment(self) -> str:
        """Return the container's comment tag."""
        with self._open() as (container, _):
            return container.metadata.get("comment", "")

    def is_copy_of(self, original: "VideoFile") -> bool:
        """Return whether the video packets are those of `original`, or their start: adding audio can trim the end."""
        try:
            with self._open() as (container, stream), original._open() as (other_container, other_stream):
                pairs = zip(container.demux(stream), other_container.demux(other_stream), strict=False)
                comparisons = [bytes(packet) == bytes(other) for packet, other in pairs if packet.size]
        except VideoError:
            return False
        return bool(comparisons) and all(comparisons)

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            size = self.path.stat().st_size
            if size == 0:
                raise VideoError("the file is empty")
            if size > MAX_BYTES:
                raise TooLarge(f"the file is larger than {MAX_BYTES >> 30} GiB, which is the limit")
            with open_container(f"file:{self.path}") as container:
                streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
                if not streams or streams[0].codec_context is None:
                    raise VideoError("the file has no video track that can be decoded")
                yield container, streams[0]
        except av.FFmpegError as error:
            raise VideoError(f"the file is damaged or is not a video ({error.strerror})") from None
        except OSError as error:
            raise VideoError(f"the file cannot be read ({error.strerror})") from None

    def _read_gif_durations(self) -> list[int]:
        """Return the duration of each frame in ticks, or an empty list if no frames are to be repeated."""
        if not self.repeat_gif_frames:
            return []
        with self._open() as (container, stream):
            packets = container.demux(stream) if container.format.name == "gif" else []
            return [packet.duration or 1 for packet in packets if packet.size]

    def _decode_frame_size(self) -> tuple[int, int]:
        """Return the width and height of a stream whose headers lack them."""
        with self._open() as (container, stream):
            stream.codec_context.options = {"max_pixels": str(MAX_SIDE**2)}
            for frame in container.decode(stream):
                return frame.width, frame.height
        raise VideoError("it holds no frames")


@dataclass(frozen=True)
class _PacketSummary:
    """What one pass over a file's packets shows."""

    frame_count: int
    span_seconds: float | None  # from the first video timestamp to the last; None if some are missing or repeated
    end_seconds: float  # of the longest track


def _summarize_packets(container: InputContainer, stream: av.VideoStream) -> _PacketSummary:
    timestamps: list[int | None] = []
    end_seconds = 0.0
    is_avi = container.format.name == "avi"  # it stores decoding times only
    for packet in container.demux():
        if packet.is_corrupt:
            raise VideoError(TRUNCATED)
        if packet.pts is not None:
            end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index and packet.size > 0 and not packet.is_discard:
            timestamps.append(packet.dts if is_avi else packet.pts)
        if len(timestamps) > MAX_FRAMES:
            break
    distinct = {timestamp for timestamp in timestamps if timestamp is not None}
    span_seconds = None
    if distinct and len(distinct) == len(timestamps) and stream.time_base:
        span_seconds = float((max(distinct) - min(distinct)) * stream.time_base)
    return _PacketSummary(len(timestamps), span_seconds, end_seconds)


def open_container(source: str | BinaryIO) -> InputContainer:
    """Open a local video file without decoding any of it."""
    return av.open(source, "r", container_options=dict(_OPEN_OPTIONS))


def decode_stream(container: InputContainer, stream: av.VideoStream) -> Generator[Frame]:
    """Yield the frames of `stream`, and raise VideoError at a damaged one."""
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.options = {"err_detect": "explode"}  # instead of painting over damage
    if stream.codec_context.name == "h264":
        # Where a stream does not say how far its frames are out of order, FFmpeg otherwise learns by dropping some.
        stream.codec_context.options["strict"] = "strict"
    converter = None
    try:
        for frame in container.decode(stream):
            if frame.is_corrupt:
                raise VideoError("a frame is damaged")
            converter = converter or FrameConverter(frame)
            decoded = DecodedFrame(frame, converter)
            # VBench scales GIFs with Pillow, not with FFmpeg.
            yield StillFrame(decoded.pixels()) if container.format.name == "gif" else decoded
    finally:
        # Stop the decoder's threads. If FFmpeg logs through Python, freeing it while they work can wait for ever.
        stream.codec_context.flush_buffers()
