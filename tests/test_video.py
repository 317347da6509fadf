"""Every form of video that users bring gives the clean score, and a damaged one gives none."""

import re
import struct
import subprocess
import sys
from fractions import Fraction
from http.server import BaseHTTPRequestHandler

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import ROOT, drawn, serving, steady, steps, write
from vbench.errors import VideoError
from vbench.video import decode, source
from vbench.video.decode import VideoFile
from vbench.video.encode import VideoWriter
from vbench.video.memory import rgb_frames

FORMATS = {
    "h264.mov": {},
    "h264.mkv": {},
    "h264.avi": {},
    "hevc.mp4": {"codec": "libx265", "pixels": "gbrp", "options": {"x265-params": "lossless=1:log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "pixels": "gbrp", "options": {"lossless": "1"}},
    "grey.mkv": {"codec": "ffv1", "pixels": "gray", "options": {}},
    "alpha.mov": {"codec": "png", "pixels": "rgba", "options": {}},
    "uneven frame rate.mp4": {"times": [0, 1, 5, 6, 20, 21]},
    "odd size.mp4": {"frames": steps(size=(47, 63))},
}
# These pass through YUV, which moves a level by one at most.
LOSSY = {
    "av1.mp4": {"codec": "libsvtav1", "pixels": "yuv420p", "options": {"crf": "1"}, "frames": steps(size=(64, 64))},
    "ten bits.mp4": {"codec": "libx264", "pixels": "yuv420p10le"},
}


def pixels_of(path):
    return np.stack([frame.pixels() for frame in VideoFile(path).frames()])


def test_pixels_equal_decords(tmp_path):
    decord = pytest.importorskip("decord", reason="decord has no wheel for this machine")
    for path in ROOT.glob("tests/parity/rendered/*.mp4"):
        assert np.array_equal(pixels_of(path), decord.VideoReader(str(path))[:].asnumpy())
        squashed = [frame.pixels(384) for frame in VideoFile(path).frames()]
        assert np.array_equal(squashed, decord.VideoReader(str(path), width=384, height=384)[:].asnumpy())


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_rotation_tag_is_applied_as_decord_does(tmp_path, degrees):
    decord = pytest.importorskip("decord", reason="decord has no wheel for this machine")
    frames = drawn(count=2)
    path = write(tmp_path / "a.mp4", frames, before=lambda _: lambda stream: stream.set_display_rotation(degrees))
    assert np.array_equal(pixels_of(path), np.rot90(frames, degrees // 90, axes=(1, 2)))
    assert np.array_equal(pixels_of(path), decord.VideoReader(str(path))[:].asnumpy())


@pytest.mark.parametrize("name", FORMATS | LOSSY)
def test_formats(flicker, tmp_path, name):
    score = flicker(write(tmp_path / name, **(FORMATS | LOSSY)[name])).score()
    assert score == (steady() if name in FORMATS else pytest.approx(245 / 255, abs=1 / 255))


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.avi"])
def test_mp4v_from_opencv_is_read(flicker, tmp_path, name):
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*"mp4v"), 8, (64, 48))
    for frame in steps():
        writer.write(frame)
    writer.release()
    assert flicker(tmp_path / name).score() == pytest.approx(245 / 255, abs=1 / 255)


def test_h263_in_mov_is_read(flicker, tmp_path):
    path = write(tmp_path / "a.mov", steps(size=(96, 128)), codec="h263", pixels="yuv420p", options={})
    assert flicker(path).score() == pytest.approx(245 / 255, abs=1 / 255)


def test_generated_video_omits_the_ffmpeg_version(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 8) as writer:
        writer.write(steps()[0])
    assert not re.search(rb"Lav[fc][0-9]", tmp_path.joinpath("a.mp4").read_bytes())


def without_usability_info(sequence_header):
    """x264's main-profile header, ended where it would say how far frames are out of order."""
    bits, at = "".join(f"{byte:08b}" for byte in sequence_header), 32

    def skip_numbers(count):
        nonlocal at
        for _ in range(count):
            at += 2 * (bits.index("1", at) - at) + 1

    skip_numbers(5)
    at += 1
    skip_numbers(2)
    return int(f"{bits[: at + 3]}01".ljust(len(bits), "0"), 2).to_bytes(len(sequence_header))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_no_frame_is_dropped_from_h264_that_does_not_state_its_delay(tmp_path, name):
    options = {"profile": "main", "x264-params": "b-adapt=0:bframes=3"}
    path = write(tmp_path / name, drawn(count=24), 8, "libx264", "yuv420p", options)
    with av.open(str(path)) as container:
        extra = container.streams.video[0].codec_context.extradata
    header = extra[4:].split(b"\0\0\0\1")[0] if name == "a.avi" else extra[8 : 8 + extra[7]]
    expected, data = pixels_of(path), path.read_bytes()
    assert header in data
    path.write_bytes(data.replace(header, without_usability_info(header)))
    assert np.array_equal(pixels_of(path), expected)


def write_gif(path, frames):
    images = [Image.fromarray(frame) for frame in frames]
    images[0].save(path, save_all=True, append_images=images[1:], duration=125)
    return path


def test_gif(flicker, tmp_path):
    assert flicker(write_gif(tmp_path / "a.gif", steps())).score() == steady()


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_longer_audio_track_first(flicker, tmp_path, suffix):
    def audio(container):
        stream = container.add_stream("aac", 8000, layout="mono")

        def finish(_):
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
            sound.sample_rate, sound.pts, sound.time_base = 8000, 0, Fraction(1, 8000)
            container.mux([*stream.encode(sound), *stream.encode()])

        return finish

    assert flicker(write(tmp_path / f"a.{suffix}", before=audio)).score() == steady()


def test_a_cover_picture_first(flicker, tmp_path):
    def cover(container):
        stream = container.add_stream("png", width=32, height=32, pix_fmt="rgb24")
        stream.disposition = av.stream.Disposition.attached_pic.value
        picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        return lambda _: container.mux([*stream.encode(picture), *stream.encode()])

    path = write(tmp_path / "a.mp4", before=cover)
    with av.open(str(path)) as container:
        assert len(container.streams.video) == 2
    assert flicker(path).score() == steady()


@pytest.mark.parametrize("claimed", [2, 600])
def test_a_wrong_frame_count_in_the_header(flicker, tmp_path, claimed):
    path = write(tmp_path / "a.avi", codec="ffv1", pixels="bgr0", options={})
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, claimed)
    struct.pack_into("<I", data, data.index(b"strh") + 40, claimed)
    path.write_bytes(data)
    assert VideoFile(path).probe().frames == 6
    assert flicker(path).score() == steady()


def test_a_folder_of_frames_is_read_in_numeric_order(flicker, tmp_path):
    frames = tmp_path / "videos" / "a ramp-0"
    frames.mkdir(parents=True)
    for number in range(1, 13):
        Image.fromarray(np.full((32, 32), 257 * 5 * number, np.uint16)).save(frames / f"{number}.png")
    frames.joinpath("._1.png").write_bytes(b"\0")
    assert flicker(frames).score() == steady(5)
    assert flicker(frames.parent).score() == steady(5)
    write(frames.with_suffix(".mp4"))
    assert flicker(frames.parent).score() == steady(10)
    assert flicker(frames.parent, "--read_frame", "True").score() == steady(5)


NOISE = list(np.random.default_rng(0).integers(0, 256, (24, 48, 64, 3), np.uint8))


@pytest.mark.parametrize("name", ["a.mp4", "faststart.mp4", "a.mkv", "a.avi", "a.gif"])
def test_a_file_cut_anywhere_is_never_scored(tmp_path, name):
    path, opening = tmp_path / name, {"container_options": {"movflags": "faststart"}} if "fast" in name else {}
    data = (write_gif(path, NOISE) if name.endswith("gif") else write(path, NOISE, **opening)).read_bytes()
    with av.open(str(path)) as container:
        between_packets = [packet.pos for packet in container.demux() if packet.size][12]
    for length in [between_packets, *range(10, len(data) * 9 // 10, len(data) // 17)]:
        path.write_bytes(data[:length])
        with pytest.raises(VideoError):
            VideoFile(path).probe()
            pixels_of(path)


def test_bad_files_fail_alone_and_by_name(flicker, tmp_path):
    folder = tmp_path / "videos"
    write(folder / "good.mp4")
    write(folder / "single frame.mp4", steps(count=1))
    folder.joinpath("empty.mp4").touch()
    folder.joinpath("page.mp4").write_text("<html>not found</html>")
    folder.joinpath("dangling.mp4").symlink_to("nowhere")
    data = bytearray(write(folder / "damaged.mp4", NOISE, codec="libx264", pixels="yuv420p", options={}).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    folder.joinpath("damaged.mp4").write_bytes(data)
    call = flicker(folder)
    assert call.code == 1
    assert call.results["temporal_flickering"] == [
        steady(),
        [{"video_path": str(folder / "good.mp4"), "video_results": steady()}],
    ]
    reasons = {
        "empty": "is empty",
        "page": "not a video",
        "dangling": "cannot be read",
        "damaged": "damaged",
        "single frame": "1 of the 2 frames",
    }
    for name, reason in reasons.items():
        assert reason in next(line for line in call.out.splitlines() if f"{name}.mp4" in line)


def test_a_video_file_cannot_point_the_decoder_elsewhere(flicker, tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    write(tmp_path / "videos" / "other.bin", format="mp4")
    with serving(Handler) as address:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}/a.ts\n#EXT-X-ENDLIST\n"
        tmp_path.joinpath("videos/list.mp4").write_text(playlist)
        tmp_path.joinpath("videos/script.mp4").write_text("ffconcat version 1.0\nfile other.bin\n")
        call = flicker(tmp_path / "videos")
    assert (call.code, call.results, asked) == (1, {}, [])


def test_input_past_a_limit_is_refused(flicker, tmp_path, monkeypatch):
    wide = write(tmp_path / "wide.mkv", steps(count=2, size=(1000, 16400)), codec="ffv1", pixels="gray", options={})
    assert "16,384 pixels" in flicker(wide).refusal()
    huge = write(tmp_path / "huge.mp4")
    with huge.open("r+b") as file:
        file.truncate(source.MAX_BYTES + 1)
    assert "512 GiB" in flicker(huge).refusal()
    huge.unlink()
    for module in (source, decode):
        monkeypatch.setattr(module, "MAX_FRAMES", 5)
    assert "more than 5 frames" in flicker(write(tmp_path / "long.mp4")).refusal()


@given(st.integers(2, 6), st.integers(5, 9), st.integers(5, 9), st.integers(0, 2**32))
def test_every_layout_and_type_in_memory_gives_the_same_frames(count, height, width, seed):
    import torch

    video = np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), np.uint8)
    tensor = torch.from_numpy(video).permute(0, 3, 1, 2)
    forms = [
        video,
        video[None],
        video / 255,
        video.astype(int),
        list(video),
        [Image.fromarray(f) for f in video],
        tensor,
        (tensor / 255).half(),
    ]
    for form in forms + [tensor.transpose(0, 1)] * (count > 4):
        assert np.array_equal(list(rgb_frames(form)), video)


@pytest.mark.parametrize("values", [(-1.0, 1.0), (0.0, 255.0), (0, 300), (0.0, np.nan)])
def test_an_ambiguous_range_is_refused(values):
    with pytest.raises(VideoError, match=r"0\.\.255 or floats in 0\.\.1"):
        list(rgb_frames(np.resize(np.array(values), (2, 8, 8, 3))))


def test_a_decode_that_is_left_early_does_not_hang_when_ffmpeg_logs_through_python():
    script = """
import sys, av
from itertools import islice
from pathlib import Path
from vbench.video.decode import VideoFile
av.logging.set_level(av.logging.ERROR)  # as importing some releases of torchvision does
for _ in islice(VideoFile(Path(sys.argv[1])).frames(), int(sys.argv[2])):
    pass
"""
    for frames in range(2, 9):
        words = ROOT / "tests/parity/rendered/long_shapes.mp4", str(frames)
        subprocess.run([sys.executable, "-c", script, *words], cwd=ROOT, check=True, timeout=20)
