"""The long protocol against VBench-Long."""

import hashlib
import shutil

import numpy as np
import pytest

from tests.parity.answers import SETS, answers, close
from tests.support import DEVICE, require
from vbench import dimensions
from vbench.measuring import Footage
from vbench.protocols.clip_footage import Clips
from vbench.video.clips import Reader, cut
from vbench.video.decode import VideoFile

FUSED = [pytest.param(name, marks=pytest.mark.large) for name in ("subject_consistency", "background_consistency")]


@SETS
def test_clips_and_first_frames_have_vbench_longs_pixels(source):
    (video,) = answers(source, "long_subject_consistency")["videos"]
    trace, info, reader = video["trace"], VideoFile(video["path"]).probe(), Reader()
    spans = cut(info.frames, 2 * int(info.fps))
    assert [list(span) for span in spans] == trace["clip_frame_ranges"]

    def digest(groups):
        clips = [Clips(video["path"], "", info, Footage(video["path"], "", info), None, each, True) for each in groups]
        frames = [frame.pixels() for clip in clips for frame in clip.open(reader).frames()]
        return hashlib.sha256(np.stack(frames).tobytes()).hexdigest()

    assert digest([(span,) for span in spans]) == trace["clips_rgb_sha256"]
    assert digest([tuple(spans)]) == trace["first_frames_rgb_sha256"]


@SETS
@pytest.mark.parametrize("name", ["temporal_flickering", *FUSED])
def test_scores_and_rows(vbench, tmp_path, source, name):
    expected = answers(source, f"long_{name}")
    (video,), across = expected["videos"], dimensions.ACROSS_CLIPS["official"].get(name)
    require(*dimensions.BY_PROFILE["official"][name].assets, *(across.assets if across else ()))
    # An underscore makes VBench-Long drop the cross-clip half.
    shutil.copyfile(video["path"], tmp_path / f"my_{video['link_as']}")
    flags = (
        "--videos_path",
        tmp_path,
        "--dimension",
        name,
        "--mode",
        "long_custom_input",
        "--precision",
        "fp32",
        "--device",
        DEVICE,
    )
    call = vbench("evaluate", *flags, *expected["flags"])
    close(call.score(name), expected["score"])
    _, rows, *groups = call.results[name]
    trace = video["trace"]
    if across:
        assert not groups
        close([row["inclip_score"] for row in rows], trace["in_clip_scores"])
        close([row["video_results"] for row in rows], trace["fused_clip_scores"])
        for key in ("clip2clip_score", "mapped_clip2clip_score"):
            close([row[key] for row in rows], [trace[key]] * len(rows))
    else:
        close([row["video_results"] for row in rows], trace["in_clip_scores"])
        close([row["video_results"] for row in groups[0]], [video["video_results"]])
    if "without_reencode" in trace:
        close(vbench("evaluate", *flags, "--profile", "strict").score(name), trace["without_reencode"]["score"])
