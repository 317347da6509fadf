"""Generation from diffusers pipelines, saved and loaded by path."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file

from tests import tiny_pipelines
from tests.parity.answers import frames_of
from tests.support import ROOT, drawn, run_ranks, write
from tests.tiny_pipelines import load
from vbench.errors import InputError
from vbench.generation.settings import Tiling
from vbench.generation.tiles import ramps
from vbench.results.reading import load_run

WEIGHTS = "diffusion_pytorch_model.safetensors"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tiny_pipelines.save_all(tmp_path_factory.mktemp("models"))


def flags(models, name, *more):
    arguments = json.dumps(tiny_pipelines.arguments(name))
    common = "--dimension", "temporal_flickering", "--samples_per_prompt", "1", "--device", "cpu"
    return ["--generator", models / name, "--generator_args", arguments, *common, *more]


def tuned(models, name="wan", slot="transformer"):
    return {key: tensor * 1.2 for key, tensor in load_file(models / name / slot / WEIGHTS).items()}


@pytest.mark.parametrize(("name", "chunks"), [("wan", 5), ("wan22", 5), ("cogvideox", 3), ("ltx", 1), ("hunyuan", 1)])
def test_streamed_frames_equal_the_full_decode(models, name, chunks):
    generate, streamed = load(models, name), []
    generate.stream("a cat", 1, streamed.append)
    whole = generate("a cat", 1)
    assert len(streamed) == chunks
    assert torch.equal(torch.cat(streamed), whole)
    assert not torch.equal(whole, generate("a cat", 2))
    assert not torch.equal(whole, generate("one dog", 1))


@pytest.mark.parametrize(
    ("name", "frames", "fps"), [("wan", 17, 16), ("ltx", 17, 25), ("cogvideox", 25, 8), ("hunyuan", 9, 24)]
)
def test_from_a_pipeline_to_a_row_with_its_settings(vbench, models, tmp_path, name, frames, fps):
    assert 0 < vbench("evaluate", *flags(models, name, "--prompt", "a cat")).score() < 1
    run = load_run("results")
    video = run.generation["videos"]["a cat-0.mp4"]
    assert (run.name, video["frames"], video["fps"]) == (name, frames, fps)
    assert run.generation["sampler"]["num_inference_steps"] == 2
    assert run.generation["sampler"]["guidance_scale"] > 0
    assert run.generation["codec"]["qp"] == "0"
    expected = load(models, name)("a cat", video["seed"]).mul(255).round().byte().permute(0, 2, 3, 1)
    assert np.array_equal(frames_of(tmp_path / "results/videos/a cat-0.mp4"), expected)


def test_every_form_of_checkpoint_really_goes_in(models, tmp_path):
    state, generate = tuned(models), load(models, "wan")
    base = generate("a cat", 1)
    generate.pipeline.transformer.load_state_dict(state)
    expected = generate("a cat", 1)
    assert not torch.equal(expected, base)
    generate.pipeline.transformer.save_pretrained(tmp_path / "step/transformer")
    save_file(state, tmp_path / "plain.safetensors")
    wrapped = {f"module.model._orig_mod.{key}": tensor for key, tensor in state.items()}
    torch.save({"generator": wrapped, "optimizer": {"state": {0: torch.ones(1)}}}, tmp_path / "trainer.pt")
    for checkpoint in ("step", "step/transformer", "plain.safetensors", "trainer.pt"):
        assert torch.equal(load(models, "wan", checkpoint=str(tmp_path / checkpoint))("a cat", 1), expected)


def test_a_checkpoint_that_fits_only_in_part_is_refused(models, tmp_path):
    state = tuned(models)
    partial = {key: tensor for key, tensor in state.items() if key != "proj_out.bias"}
    shutil.copytree(models / "wan/transformer", tmp_path / "folder")
    save_file(partial, tmp_path / "folder" / WEIGHTS)
    save_file(partial, tmp_path / "partial.safetensors")
    save_file(state | {"blocks.0.attn1.to_q.lora_A.weight": torch.ones(1)}, tmp_path / "extra.safetensors")
    torch.save({"ema": state, "raw": state}, tmp_path / "two.pt")
    cases = {
        "folder": "proj_out.bias",
        "partial.safetensors": "proj_out.bias",
        "extra.safetensors": "would ignore",
        "two.pt": "several models",
    }
    for checkpoint, message in cases.items():
        with pytest.raises(InputError, match=message):
            load(models, "wan", checkpoint=str(tmp_path / checkpoint))
    with pytest.raises(InputError, match="two transformers"):
        load(models, "wan22", checkpoint=str(tmp_path / "two.pt"))


def test_the_second_transformer_of_wan_takes_a_checkpoint(models, tmp_path):
    shutil.copytree(models / "wan22/transformer_2", tmp_path / "transformer_2")
    save_file(tuned(models, "wan22", "transformer_2"), tmp_path / "transformer_2" / WEIGHTS)
    assert not torch.equal(
        load(models, "wan22", checkpoint=str(tmp_path))("a cat", 1), load(models, "wan22")("a cat", 1)
    )


def test_a_lora_works_or_is_refused(models, tmp_path):
    torch.manual_seed(0)
    down, up = torch.randn(2, 60), torch.randn(60, 2)

    def with_lora(*layers):
        parts = {
            f"{layer}.lora_{side}.weight": part.clone()
            for layer in layers
            for side, part in zip("AB", (down, up), strict=True)
        }
        save_file(parts, tmp_path / "lora.safetensors")
        return load(models, "wan", lora=str(tmp_path / "lora.safetensors"))

    merged = load(models, "wan")
    merged.pipeline.transformer.blocks[0].attn1.to_v.weight.data += up @ down
    torch.testing.assert_close(
        with_lora("transformer.blocks.0.attn1.to_v")("a cat", 1), merged("a cat", 1), atol=1e-4, rtol=0
    )
    for layers in (
        ["mine.blocks.0.attn1.to_v"],
        ["transformer.blocks.0.attn1.to_v", "transformer.blocks.7.attn1.to_v"],
    ):
        with pytest.raises(InputError, match="layers in"):
            with_lora(*layers)


@pytest.mark.parametrize(("name", "kind"), [("ltx", "image"), ("wan", "video")])
def test_a_task_is_conditioned_on_its_file_and_follows_its_changes(vbench, models, tmp_path, name, kind):
    source, made = tmp_path / "tasks" / {"image": "in.png", "video": "in.mp4"}[kind], []
    source.parent.mkdir()
    source.with_name("tasks.csv").write_text(f"prompt,{kind},output\na cat,{source.name},first.mp4\n")
    for seed in (0, 1):
        frames = drawn(count=5, size=(48, 48), seed=seed)
        Image.fromarray(frames[0]).save(source) if kind == "image" else write(source, frames)
        call = vbench("evaluate", *flags(models, name, "--prompt_file", source.with_name("tasks.csv")))
        assert call.code == 0, call.out
        made.append(frames_of(tmp_path / load_run(call.results_file).records[0].video))
    assert np.array_equal(frames_of(tmp_path / "results/videos/first.mp4"), made[0])
    assert not np.array_equal(*made)


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("wan", ["--ulysses", "2"], "does not divide the number of ranks"),
        ("wan", ["--generator_args", '{"num_frame": 9}'], "Did you mean num_frames?"),
        ("wan", ["--checkpoint", "absent.pt"], "no file or folder absent.pt"),
        ("wan", ["--tiles", "1x2x2"], "Lower --tile_overlap"),
        ("hunyuan", ["--tiles", "1x2x2"], "not on HunyuanVideoPipeline"),
    ],
)
def test_refusals(vbench, models, name, more, message):
    assert message in vbench("evaluate", *flags(models, name, "--prompt", "a cat", *more)).refusal()


@given(st.integers(1, 60), st.integers(1, 6), st.integers(0, 8))
def test_tile_weights_add_up_to_one(size, count, overlap):
    assume(count == 1 or (size + overlap * (count - 1)) // count > overlap)
    total = torch.zeros(size)
    for span, weights in ramps(size, count, overlap):
        assert span.stop <= size
        total[span] += weights
    torch.testing.assert_close(total, torch.ones(size))


@pytest.mark.parametrize("name", ["wan", "ltx"])
def test_tiles_start_at_a_step_and_may_keep_global_positions(models, name):
    plain = load(models, name)("a cat", 1)
    assert torch.equal(load(models, name, tiling=Tiling((2, 2, 1), 1, start_step=2))("a cat", 1), plain)
    for local in (True, False):
        generate, firsts = load(models, name, tiling=Tiling((1, 1, 2), 1, start_step=1, local_positions=local)), []
        blocks = next(
            each for each in generate.pipeline.transformer.children() if isinstance(each, torch.nn.ModuleList)
        )

        def note(_, args, kwargs, firsts=firsts):
            firsts.append((kwargs.get("image_rotary_emb") or args[3])[1][0, 0])

        blocks[0].register_forward_pre_hook(note, with_kwargs=True)
        assert not torch.equal(generate("a cat", 1), plain)
        assert torch.equal(firsts[-1], firsts[-2]) == local


@pytest.mark.parametrize(
    ("ranks", "size"),
    [(2, 2), pytest.param(3, 3, marks=pytest.mark.large), pytest.param(4, 2, marks=pytest.mark.large)],
)
def test_groups_match_one_process_and_fail_together(models, ranks, size):
    run_ranks(ranks, ROOT / "tests/ranks/shared_samples.py", models, size)


@pytest.mark.parametrize(
    ("ranks", "more"),
    [
        (2, ["--ulysses", "2"]),
        *(
            pytest.param(*case, marks=pytest.mark.large)
            for case in [(2, []), (3, []), (4, ["--ulysses", "2"]), (2, ["--tiles", "1x2x2", "--tile_overlap", "1"])]
        ),
    ],
)
def test_any_number_of_ranks_generates_the_same_frames(vbench, models, tmp_path, ranks, more):
    tmp_path.joinpath("prompts.txt").write_text("a cat\na dog\na fox\n")
    tmp_path.joinpath("rewrites.json").write_text(json.dumps({"a cat": "one cat", "a dog": "one dog"}))
    command = flags(models, "wan", "--prompt_file", "prompts.txt", "--rewrite_file", "rewrites.json")
    assert vbench("evaluate", *command, *more * ("--tiles" in more)).code == 1
    output = run_ranks(
        ranks, ROOT / "evaluate.py", *command, *more, "--output_path", "ranks", codes=[1] + [0] * (ranks - 1)
    )
    assert "no rewrite of its prompt" in output
    assert ("tiles 1x2x2" in tmp_path.joinpath("ranks/leaderboard.csv").read_text()) == ("--tiles" in more)
    for name in ("a cat-0.mp4", "a dog-0.mp4"):
        alone, together = (
            np.array(frames_of(tmp_path / folder / "videos" / name), int) for folder in ("results", "ranks")
        )
        # A shared sample differs in the last bits, which can tip a pixel over to the next level.
        assert np.abs(alone - together).max() <= bool(more)
        assert np.mean(alone != together) < 1e-3
