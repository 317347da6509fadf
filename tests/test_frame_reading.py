"""Videos whose frames or frame rate are easy to misread: they give the right frames, or fail by name."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.support import drawn, steady, steps, write
from vbench import score
from vbench.errors import VideoError
from vbench.video.decode import VideoFile
from vbench.video.images import open_video
from vbench.video.memory import ChunkReader

NOISE = list(np.random.default_rng(0).integers(0, 256, (16, 96, 128, 3), np.uint8))
SHORT_GOP = {"qp": "0", "g": "4", "tune": "zerolatency"}


def read_pixels(path, square=None, **options):
    return np.stack([frame.pixels(square) for frame in open_video(path, **options).frames()])


def write_animation(path, frames, **options):
    path.parent.mkdir(exist_ok=True)
    images = [Image.fromarray(frame) for frame in frames]
    images[0].save(path, save_all=True, append_images=images[1:], **{"duration": 125, "lossless": True, **options})
    return path


def write_frames(directory, frames, name="{:04d}.png", numbers=None):
    directory.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(len(frames)), frames, strict=True):
        Image.fromarray(frame).save(directory / name.format(number))
    return directory


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encode_matroska(target, on_last_frame=lambda: None):
    with av.open(target, "w", format="matroska", container_options={"cluster_size_limit": "1000"}) as container:
        stream = container.add_stream("libx264rgb", 8, dict(SHORT_GOP), width=128, height=96, pix_fmt="rgb24")
        for frame in NOISE:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        on_last_frame()
        container.mux(stream.encode())


def test_an_mkv_that_is_still_being_written_fails(tmp_path):
    path, snapshot = tmp_path / "a.mkv", tmp_path / "snapshot.mkv"
    encode_matroska(str(path), lambda: snapshot.write_bytes(path.read_bytes()))
    with pytest.raises(VideoError, match="still being written"):
        VideoFile(snapshot).probe()


def test_an_mkv_from_a_pipe_is_read_unless_it_is_truncated(tmp_path):
    path, pipe = tmp_path / "a.mkv", Pipe()
    encode_matroska(pipe)
    path.write_bytes(pipe.getvalue())
    assert VideoFile(path).probe().frames == len(NOISE)
    path.write_bytes(pipe.getvalue()[:-100_000])
    with pytest.raises(VideoError, match="cut short"):
        VideoFile(path).probe()


@pytest.mark.parametrize(
    "flags", ["frag_keyframe", "frag_keyframe+empty_moov", "frag_keyframe+dash+global_sidx+skip_trailer"]
)
def test_a_fragmented_mp4_is_read_unless_it_ends_between_fragments(tmp_path, flags):
    path = write(tmp_path / "a.mp4", NOISE, options=SHORT_GOP, container_options={"movflags": flags})
    assert VideoFile(path).probe().frames == len(NOISE)
    data = path.read_bytes()
    for offset in (data.rindex(b"moof"), data.index(b"moof", data.index(b"mdat"))):
        path.write_bytes(data[: offset - 4])
        with pytest.raises(VideoError, match="cut short"):
            VideoFile(path).probe()


@pytest.mark.parametrize("suffix", ["mkv", "avi"])
@pytest.mark.parametrize(
    ("nominal_fps", "step", "expected_fps"), [(24, 3, 8), (30, 1, 30), (Fraction(30000, 1001), 1, 0)]
)
def test_the_frame_rate_follows_the_timestamps(tmp_path, suffix, nominal_fps, step, expected_fps):
    path = write(tmp_path / f"a.{suffix}", steps(count=24), nominal_fps, times=range(0, 24 * step, step))
    info = VideoFile(path).probe()
    assert (info.frames, info.fps) == (24, expected_fps or float(nominal_fps))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.flv", "flv"), ("a.mpg", "mpeg2video"), ("a.wmv", "wmv2")]
)
def test_further_containers(flicker, tmp_path, name, codec):
    path = write(tmp_path / "videos" / name, steps(), 24, codec, "yuv420p", {"qmax": "2"})
    assert flicker(path.parent).score() == pytest.approx(245 / 255, abs=1 / 255)
    assert VideoFile(path).probe().fps == 24


def test_a_ts_file_that_ends_inside_a_packet_fails(tmp_path):
    path = write(tmp_path / "a.ts", NOISE)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(VideoError, match="cut short"):
        VideoFile(path).probe()


HELD_FRAMES = [steps(30)[index] for index in (0, 0, 0, 1, 0, 0, 1)]  # 3 of the 6 pairs differ


def test_a_gifs_merged_frames_are_repeated_except_in_the_official_profile(flicker, tmp_path):
    path = write_animation(tmp_path / "a.gif", HELD_FRAMES)
    for profile, step in (("official", 30), ("strict", 15), ("lite", 15)):
        assert flicker(path, "--profile", profile).score() == steady(step)
        assert score(path, "temporal_flickering", profile=profile)["temporal_flickering"] == steady(step)
    unmerged = write_animation(tmp_path / "b.gif", steps())
    assert VideoFile(path, repeat_gif_frames=True).probe().fps == VideoFile(unmerged).probe().fps


@pytest.mark.parametrize("suffix", ["webp", "png"])
def test_a_directory_of_animated_images(flicker, tmp_path, suffix):
    path = write_animation(tmp_path / f"videos/render_00001_.{suffix}", HELD_FRAMES, duration=62)
    write_animation(tmp_path / f"videos/render_00002_.{suffix}", steps(25))
    Image.fromarray(steps()[0]).save(tmp_path / "videos/preview.png")
    assert np.array_equal(read_pixels(path), HELD_FRAMES)
    assert open_video(path).probe().fps == 16
    assert flicker(path.parent).score() == steady(20)
    path.write_bytes(path.read_bytes()[:-40])
    write_animation(tmp_path / f"videos/render_00003_.{suffix}", steps(0))
    call = flicker(path.parent)
    assert (call.code, call.out.count("Failed: ")) == (1, 2)


def test_copies_and_previews_among_frames_are_not_read(flicker, tmp_path):
    directory = write_frames(tmp_path / "videos/a-0", steps(10))
    write_frames(directory, steps(90), "{:04d}.jpg")
    Image.new("RGB", (5, 5)).save(directory / "preview.png")
    write_frames(tmp_path / "videos/b-0", steps(30), numbers=range(0, 12, 2))
    write(tmp_path / "videos/b-0/preview.mp4")
    for name in ("loss_1.png", "loss_2.png", "grid.png"):
        Image.new("RGB", (5, 5)).save(directory.parent / name)
    assert np.array_equal(read_pixels(directory), steps(10))
    assert flicker(directory).score() == steady(10)
    assert flicker(directory.parent).score() == steady(20)


def test_frame_directories_with_gaps_or_two_sequences_fail(flicker, tmp_path):
    write_frames(tmp_path / "videos/gap", steps(), numbers=[0, 1, 2, 4, 5, 6])
    for name in ("{}_rgb.png", "{}_depth.png"):
        write_frames(tmp_path / "videos/two", steps(), name)
    call = flicker(tmp_path / "videos")
    assert call.code == 1
    assert "missing between '0002.png' and '0004.png'" in call.out
    assert "several frame sequences" in call.out


def test_float_tiff_frames_are_scaled(flicker, tmp_path):
    levels = [frame[..., 0].astype(np.float32) for frame in steps()]
    assert flicker(write_frames(tmp_path / "a", [frame / 255 for frame in levels], "{}.tif")).score() == steady()
    assert "floats in 0..1" in flicker(write_frames(tmp_path / "b", levels, "{}.tif")).out


@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (3, 0, 1, 2)])
@pytest.mark.parametrize("lengths", [(3, 3, 5), (5, 3, 1, 4)])
def test_a_chunk_of_three_frames_takes_the_layout_of_the_others(axes, lengths):
    video = np.stack(NOISE[: sum(lengths)])
    reader = ChunkReader()
    chunks = np.split(video, np.cumsum(lengths)[:-1])
    frames = [frame for chunk in chunks for frame in reader.read_chunk(chunk.transpose(axes))]
    reader.check_finished()
    assert np.array_equal(frames, video)


def test_a_generator_whose_chunks_are_all_ambiguous_fails(vbench, tmp_path):
    source = "import numpy\ndef make(device, checkpoint):\n    return lambda *_: iter(numpy.zeros((2, 3, 3, 8, 8)))\n"
    tmp_path.joinpath("model.py").write_text(source)
    call = vbench("evaluate", "--generator", "model.py:make", "--prompt", "a", "--dimension", "temporal_flickering")
    assert call.code == 1
    assert "cannot tell frames from channels in the shape (3, 3, 8, 8)" in call.out


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_a_display_matrix_with_a_flip(tmp_path, degrees, flip):
    frames = drawn(count=2)
    path = write(
        tmp_path / "a.mp4", frames, before=lambda _: lambda stream: stream.set_display_rotation(degrees, **{flip: True})
    )
    rotated = np.rot90(frames, degrees // 90, axes=(1, 2))
    assert np.array_equal(read_pixels(path), np.flip(rotated, 2 if flip == "hflip" else 1))


@pytest.mark.parametrize(
    ("pixel_format", "size", "tags", "inexact_squares"),
    [
        ("yuv420p", (96, 128), {"colorspace": 8}, ()),
        ("yuv420p", (96, 128), {"colorspace": 10}, ()),
        ("yuv420p", (96, 128), {"color_trc": 9}, ()),
        ("yuv422p10le", (96, 128), {}, ()),
        ("yuv420p10le", (96, 128), {}, (None,)),
        ("yuv420p", (384, 640), {}, (384,)),
    ],
)
def test_pixels_equal_decords_up_to_the_last_row(tmp_path, pixel_format, size, tags, inexact_squares):
    decord = pytest.importorskip("decord", reason="decord has no wheel for this machine")

    def set_tags(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    frames = [np.resize(NOISE[0], (*size, 3))]
    path = write(tmp_path / "a.mp4", frames, 8, "libx264", pixel_format, {}, before=lambda _: set_tags)
    for square in (None, 384):
        expected = decord.VideoReader(str(path), width=square or -1, height=square or -1)[:].asnumpy()
        rows = slice(-1 if square in inexact_squares else None)
        assert np.array_equal(read_pixels(path, square)[:, rows], expected[:, rows])
