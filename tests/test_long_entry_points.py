"""VBench-Long's class and script."""

import pytest

from tests.support import latest_results, steps, write
from vbench import InputError, VBench
from vbench.vbench2_beta_long import VBenchLong, eval_long

FLICKERING = "temporal_flickering"


def test_the_class_and_the_script_score_clips_as_the_long_mode_does(tmp_path):
    videos = write(tmp_path / "videos/a tile-0.mp4", steps(count=32)).parent
    arguments = videos, "trial", [], [FLICKERING]
    expected = VBench("cpu", "", tmp_path / "short").evaluate(*arguments, mode="long_custom_input")
    assert len(expected[FLICKERING][1]) == 2
    options = {"sb_clip2clip_feat_extractor": "dino", "w_inclip": 1.0, "slow_fast_eval_config": "slow_fast_params.yaml"}
    bench = VBenchLong("cpu", "", tmp_path / "class")
    assert bench.evaluate(*arguments, False, False, "long_custom_input", dev_flag=True, **options) == expected
    flags = ["--videos_path", str(videos), "--dimension", FLICKERING, "--mode", "long_custom_input", "--dev_flag"]
    assert eval_long.main([*flags, "--w_inclip", "1.0", "--output_path", str(tmp_path / "script")]) == 0
    assert latest_results(tmp_path / "script") == expected


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("sb_clip2clip_feat_extractor", "dino"),
        ("subject_mapping_file_path", "slow_fast_params.yaml"),
        ("slow_fast_eval_config", "slow_fast_params.yaml"),
    ],
)
def test_a_setting_that_would_change_a_score_is_refused(tmp_path, monkeypatch, option, value):
    monkeypatch.chdir(tmp_path)
    tmp_path.joinpath("slow_fast_params.yaml").write_text("w_inclip_sb: 0.7\n")
    with pytest.raises(InputError, match=f"{option}=.* is not supported"):
        VBenchLong("cpu", "", "out").evaluate("videos", "a", dimension_list=["subject_consistency"], **{option: value})
