import json
import os
import shutil
from dataclasses import dataclass

import pytest
from hypothesis import settings

from tests.support import CACHE, SHARED, run_main
from vbench import files
from vbench.assets import cache, table

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def offline_cache():
    """The hub's files are fetched once. After that no test can reach any host but its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VBENCH_CACHE_DIR", str(CACHE))
        patch.delenv("VBENCH_MIRROR", raising=False)
        if not os.environ.get("HF_HUB_OFFLINE"):
            cache.fetch_all([table.DINOV2_SMALL, table.DETR, table.DETR_CONFIG, table.BERT_VOCABULARY])
        if SHARED.joinpath("assets").is_dir():
            for source in SHARED.joinpath("assets").rglob("*.*"):
                with files.atomic(CACHE / source.relative_to(SHARED / "assets")) as partial:
                    shutil.copyfile(source, partial)
        patch.setenv("HF_HUB_OFFLINE", "1")
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            patch.delenv(name)
        yield


@dataclass
class Call:
    code: int
    out: str
    err: str

    @property
    def results_file(self):
        return self.out.split("Evaluation results saved to ")[1].splitlines()[0]

    @property
    def results(self):
        with open(self.results_file) as file:
            return json.load(file)

    def score(self, dimension="temporal_flickering"):
        assert self.code == 0, self.out + self.err
        return self.results[dimension][0]

    def refusal(self):
        assert self.code == 2, self.out + self.err
        assert "Traceback" not in self.err
        return self.err


@pytest.fixture
def vbench(capsys, tmp_path, monkeypatch):
    """The command line, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        return Call(run_main(words, tmp_path), *capsys.readouterr())

    return call


@pytest.fixture
def flicker(vbench):
    """Score temporal_flickering, which needs no model, in custom mode unless the flags say otherwise."""

    def call(videos, *flags):
        mode = () if {"--mode", "--full_json_dir"} & set(flags) else ("--mode", "custom_input")
        return vbench("evaluate", "--videos_path", videos, "--dimension", "temporal_flickering", *mode, *flags)

    return call
