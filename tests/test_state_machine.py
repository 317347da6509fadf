"""Whatever happened in an output directory before, a verdict is that of the same inputs in an empty one."""

import re
import shutil
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.support import run_main, write
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Dimension
from vbench.dimensions.temporal_flickering import DifferencePass, steadiness
from vbench.results.journal import Journal

# Each dimension has prompts of its own, so that a call on one never opens the other's videos.
DIMENSIONS = ("temporal_flickering", "motion_smoothness")
PROMPTS = {dimension: [f"{dimension} {number}" for number in range(10)] for dimension in DIMENSIONS}
BASELINE_STEP = 20
REFUSED = 2
MODEL = """
import numpy as np
import helper
def factory(device, checkpoint):
    step = helper.STEP + int(open(checkpoint).read())
    def generate(prompt, seed):
        frames = np.tile(np.random.default_rng(seed).integers(0, 100, (1, 8, 8, 3), np.uint8), (2, 1, 1, 1))
        frames[1] += np.uint8(step)
        return frames
    return generate
"""

sources = st.sampled_from(["videos", "other", "generator"])
dimension_sets = st.sampled_from([DIMENSIONS, DIMENSIONS[:1], DIMENSIONS[1:]])
steps = st.sampled_from([4, 12, 30])


def run_command(*words):
    """Return the exit code, and each gated dimension's two scores and change."""
    output = StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        code = run_main(words, Path.cwd())
    return code, re.findall(r"^([a-z ]+?) +([0-9.]+) +([0-9.]+) +([+-][0-9.]+) ", output.getvalue(), re.MULTILINE)


def build_flags(source, dimensions):
    inputs = ["--generator", "model.py:factory", "--checkpoint", "latest.pt"]
    inputs = inputs if source == "generator" else ["--videos_path", source]
    return [*inputs, "--full_json_dir", "suite.csv", "--samples_per_prompt", 1, "--dimension", *dimensions]


def write_videos(directory, dimensions, step):
    for number, prompt in enumerate(prompt for dimension in dimensions for prompt in PROMPTS[dimension]):
        frame = np.random.default_rng([number, len(directory)]).integers(0, 100, (8, 8, 3), np.uint8)
        write(Path(directory, f"{prompt}-0.mp4"), [frame, frame + np.uint8(step)])


class OutputDirectory(RuleBasedStateMachine):
    """Every call goes to one output directory under one name."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.mkdtemp()
        self.working_directory = chdir(self.directory)
        self.working_directory.__enter__()
        self.fresh_paths = (f"empty-{number}" for number in count())
        self.source_by_dimension = {}
        self.stored_verdict = None  # what an empty directory gave for the inputs of the latest finished call
        rows = [f"{prompt},{dimension}" for dimension in DIMENSIONS for prompt in PROMPTS[dimension]]
        Path("suite.csv").write_text("\n".join(["prompt,dimension", *rows]))
        Path("model.py").write_text(MODEL)
        self.edit_generator("helper.py", 4)
        self.edit_generator("latest.pt", 4)
        for directory, step in (("sound", BASELINE_STEP), ("videos", 12), ("other", 30)):
            write_videos(directory, DIMENSIONS, step)
        assert run_command("evaluate", *build_flags("sound", DIMENSIONS), "--output_path", "baseline")[0] == 0

    def teardown(self):
        self.working_directory.__exit__(None, None, None)
        shutil.rmtree(self.directory)

    def gate_in_empty_directory(self, source_by_dimension):
        flags = "--output_path", next(self.fresh_paths), "--name", "model"
        for source in set(source_by_dimension.values()):
            dimensions = [name for name in DIMENSIONS if source_by_dimension.get(name) == source]
            assert run_command("evaluate", *build_flags(source, dimensions), *flags)[0] == 0
        return run_command("gate", "--baseline", "baseline", "--candidate", flags[1])

    @rule(directory=st.sampled_from(["videos", "other"]), dimensions=dimension_sets, step=steps)
    def replace_videos(self, directory, dimensions, step):
        write_videos(directory, dimensions, step)

    @rule(name=st.sampled_from(["helper.py", "latest.pt"]), step=steps)
    def edit_generator(self, name, step):
        Path(name).write_text(f"STEP = {step}" if name.endswith(".py") else str(step))

    @rule(source=sources, dimensions=dimension_sets)
    def evaluate(self, source, dimensions):
        flags = *build_flags(source, dimensions), "--name", "model", "--baseline", "baseline"
        assert run_command("evaluate", *flags) == run_command(
            "evaluate", *flags, "--output_path", next(self.fresh_paths)
        )
        self.source_by_dimension |= dict.fromkeys(dimensions, source)
        self.stored_verdict = self.gate_in_empty_directory(self.source_by_dimension)
        self.gate()
        if dimensions == DIMENSIONS:  # refusing always would satisfy the property too
            assert self.stored_verdict[0] != REFUSED
            assert len(self.stored_verdict[1]) == len(DIMENSIONS)
            assert run_command("gate", "--baseline", "baseline", "--candidate", "results::model") == self.stored_verdict

    @rule(source=sources, change=st.sampled_from(["nothing", "videos", "helper.py", "latest.pt"]), step=steps)
    def merge_by_name(self, source, change, step):
        self.evaluate(source, DIMENSIONS[:1])
        if change == "videos":
            self.replace_videos("videos", DIMENSIONS, step)
        elif change != "nothing":
            self.edit_generator(change, step)
        self.evaluate(source, DIMENSIONS[1:])

    @rule(source=sources, video_count=st.integers(0, 12))
    def interrupt(self, source, video_count):
        appended, original_append = count(), Journal.append

        def append_until_interrupted(*arguments):
            if next(appended) >= video_count:
                raise KeyboardInterrupt
            original_append(*arguments)

        with mock.patch.object(Journal, "append", append_until_interrupted):
            code, _ = run_command("evaluate", *build_flags(source, DIMENSIONS), "--name", "model")
        if code == 0:  # the journal already had most of the scores
            self.source_by_dimension = dict.fromkeys(DIMENSIONS, source)
            self.stored_verdict = self.gate_in_empty_directory(self.source_by_dimension)

    @rule()
    def gate(self):
        verdict = run_command("gate", "--baseline", "baseline", "--candidate", "results::model")
        assert verdict[0] == REFUSED or verdict == self.stored_verdict


@pytest.mark.parametrize("example_count", [4, pytest.param(20, marks=pytest.mark.large)])
def test_verdict_is_that_of_an_empty_directory_or_a_refusal(monkeypatch, example_count):
    # A second dimension that needs no model, and no page, keep each call to a fraction of a second.
    monkeypatch.setitem(BY_PROFILE["official"], DIMENSIONS[1], Dimension(DIMENSIONS[1], DifferencePass, steadiness))
    monkeypatch.setattr("vbench.results.output.report_page", lambda *_: "")
    limits = settings(max_examples=example_count, stateful_step_count=8, phases=[Phase.generate])  # shrinking is slow
    run_state_machine_as_test(OutputDirectory, settings=limits)
