"""Several videos in hand at once: decoded side by side, and scored in turn."""

import threading
import time
from collections import Counter
from functools import partial
from itertools import accumulate, chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, drawn, journal_keys, latest_results, run_ranks, steps, write
from vbench import distributed
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Dimension, Options, Pass
from vbench.errors import InputError
from vbench.lanes import in_lanes, plan_stretches
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.scorer import Question
from vbench.scorers import Scorers, on_scorers
from vbench.video.clips import Stream
from vbench.video.source import StillFrame, VideoInfo


@given(st.lists(st.integers(1, 4), max_size=20), st.integers(1, 5))
def test_a_stretch_keeps_to_one_lane_and_none_is_drawn_before_a_lane_is_free(lengths, lanes):
    items = range(sum(lengths))
    stretches = [list(items[start:stop]) for start, stop in pairwise(accumulate(lengths, initial=0))]
    drawn_so_far, finished = [], {}
    works = [partial(lambda lane, _: lane, lane) for lane in range(lanes)]
    for item, lane in in_lanes(works, items, (drawn_so_far.append(each) or each for each in stretches)):
        assert sum(each[-1] not in finished for each in drawn_so_far) <= lanes
        assert item not in finished
        finished[item] = lane
    for stretch in stretches:
        assert [item for item in finished if item in stretch] == stretch
        assert len({finished[item] for item in stretch}) == 1


def test_an_error_in_a_lane_stops_the_drawing_and_reaches_the_caller():
    def work(item):
        raise InputError(f"item {item}")

    stretches = [iter(range(100)) for _ in range(4)]
    with pytest.raises(InputError, match="item"):
        list(in_lanes([work] * 3, range(100), iter(stretches)))
    assert [next(each) for each in stretches] == [1, 1, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9)), max_size=60), st.integers(1, 8))
def test_stretches_hold_each_item_once_in_its_streams_order_and_keep_the_lanes_level(items, lanes):
    streams, costs = [stream for stream, _ in items], [cost for _, cost in items]
    stretches = plan_stretches(streams, costs, lanes)
    assert sorted(chain(*stretches)) == list(range(len(items)))
    loads = [0] * lanes
    for stretch in stretches:
        assert stretch == sorted(stretch)
        assert len({streams[index] for index in stretch}) == 1
        loads[loads.index(min(loads))] += sum(costs[index] for index in stretch)
    heaviest = max(sum(cost for stream, cost in items if stream == each) for each in range(6))
    assert max(loads) <= sum(costs) / lanes + heaviest / 4 + 9


def test_among_many_videos_only_the_last_few_are_cut_and_one_video_fills_all_lanes():
    videos = [video for video in range(500) for _ in range(30)]
    pieces = Counter(videos[stretch[0]] for stretch in plan_stretches(videos, [1] * len(videos), 32))
    assert [pieces[video] for video in range(500 - 32)] == [1] * (500 - 32)
    assert max(pieces.values()) == 4
    assert [*map(len, plan_stretches([0] * 320, [1] * 320, 32))] == [10] * 32


def test_videos_decode_side_by_side_but_reach_the_models_in_turn():
    all_decoding, order = threading.Barrier(3, timeout=30), []

    class Slow(Pass):
        needs, batch = (catalog.DIS,), 1

        def start(self):
            pass

        def feed(self, frames):
            order.append(self)
            time.sleep(0.005)

    def frames():
        all_decoding.wait()
        yield from map(StillFrame, steps(count=4))

    asked = [Question(Dimension("slow", Slow, lambda *_: Measurement(1)), None)]
    videos = [Stream(VideoInfo(64, 48, 4, 8), frames)] * 3
    done = on_scorers(
        lambda scorer, video: scorer.score(video, asked), videos, Scorers("cpu", "auto", Options()).all * 3
    )
    assert done == [[Measurement(1)]] * 3
    assert order == [work for work in dict.fromkeys(order) for _ in range(4)]


def test_an_interruption_does_not_wait_for_the_videos_in_hand():
    decoding, decoded = threading.Event(), []

    def long_video():
        for frame in steps(count=2000):
            decoding.set()
            decoded.append(time.sleep(0.005))
            yield StillFrame(frame)

    def work(scorer, interrupts):
        if interrupts and decoding.wait(30):
            raise KeyboardInterrupt
        asked = [Question(BY_PROFILE["official"]["temporal_flickering"], None)]
        return scorer.score(Stream(VideoInfo(64, 48, 2000, 8), long_video), asked)

    with pytest.raises(KeyboardInterrupt):
        on_scorers(work, [False, True], Scorers("cpu", "auto", Options()).all * 2)
    assert 0 < len(decoded) < 2000


@pytest.mark.parametrize(
    ("name", "cores", "lanes"),
    [("temporal_flickering", 2, 2), ("temporal_flickering", 64, 4), ("subject_consistency", 64, 1)],
)
def test_a_cpu_has_lanes_only_where_cores_would_be_idle(name, cores, lanes, monkeypatch):
    monkeypatch.setattr(distributed, "cores_per_rank", lambda: cores)
    assert len(Scorers("cpu,cpu", "auto", Options()).lanes([Question(BY_PROFILE["official"][name], None)])) == lanes


@pytest.mark.parametrize("mode", ["custom_input", "long_custom_input"])
def test_lanes_change_no_result_on_one_rank_or_two(mode, flicker, tmp_path):
    for seed in range(7):
        write(tmp_path / f"videos/{seed}.mp4", drawn(count=9 + seed, size=(48, 64), seed=seed, flicker=0.1), fps=2)
    tmp_path.joinpath("videos/3.mp4").write_bytes(b"not a video")
    plain = flicker("videos", "--mode", mode, "--output_path", "plain")
    flags = "--videos_path", "videos", "--mode", mode, "--dimension", "temporal_flickering"
    for ranks in (1, 2):
        output = tmp_path / f"{ranks} ranks"
        run_ranks(
            ranks, ROOT / "tests/ranks/in_lanes.py", "evaluate", *flags, "--output_path", output, codes=[1, 0][:ranks]
        )
        assert latest_results(output) == plain.results
        assert sorted(journal_keys(output)) == sorted(journal_keys(tmp_path / "plain"))
