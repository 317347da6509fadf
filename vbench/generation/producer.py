"""Generate the videos that are not there yet, on all ranks."""

import errno
import gc
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from vbench import files
from vbench.assets.cache import remembered_hash
from vbench.errors import InputError, VideoError, reason_for
from vbench.generation.dependencies import DependencyRecorder
from vbench.generation.factories import Generate, load_factory, split_factory
from vbench.generation.folder import get_input_paths
from vbench.generation.manifest import read_manifest
from vbench.generation.recipe import Recipe
from vbench.generation.rewriting import rewriter
from vbench.group import Group
from vbench.redaction import redact_text, redact_value
from vbench.results.comparable import hash_generation_inputs
from vbench.scheduling import Team
from vbench.suite.samples import Sample
from vbench.video.decode import VideoFile
from vbench.video.encode import VideoWriter
from vbench.video.memory import ChunkReader
from vbench.video.source import DEFAULT_FPS

_METRIC_MODELS_BYTES = 16 << 30  # all of them, with room to run

type Provenance = dict[str, Any]  # what a video was made from; kept in the video's own comment


def sample_seed(seed: int, prompt: str, index: int) -> int:
    """Return the seed of one sample, which is the same on any rank."""
    return int(files.value_hash([seed, prompt, index])[:8], 16) >> 1


class Producer:
    """Loads the generator when a video is absent, and remembers what each video was made from."""

    def __init__(self, recipe: Recipe, video_directory: Path, output_path: Path, device: Any, team: Team) -> None:
        self._recipe, self._video_directory, self._asked_device, self._team = recipe, video_directory, device, team
        self._group = Group(recipe.group_size, team.stall_timeout)
        self.groups = team.size // self._group.size
        self._rewrite = rewriter(recipe.settings, output_path)
        self._dependencies = DependencyRecorder(recipe, video_directory)
        self._generate: Generate | None = None
        self._generator_working_directory = os.getcwd()
        self._provenance: dict[Path, Provenance] = {}
        self._failures: dict[Path, str] = {}

    def produce(self, samples: Sequence[Sample]) -> dict[Path, str]:
        """Generate the absent samples. Return the reason for each video that could not be made."""
        by_path = {sample.path: sample for sample in samples}
        new = [
            sample for path, sample in by_path.items() if path not in self._provenance and path not in self._failures
        ]
        self._store_outcomes(new, self._team.map(self._read_provenance, new))
        if absent := [sample for sample in new if sample.path not in self._provenance]:
            self._team.each(self._load_generator)
            self._store_outcomes(absent, self._team.map(self._make_video, absent, "Generating", group=self._group))
        return self._failures

    def make_room(self, for_good: bool) -> None:
        """Unload the generator before the metric models load, unless more will be generated and both fit."""
        if self._generate is None:
            return
        from vbench.models.hardware import free_bytes, release_memory

        if for_good or free_bytes(self._choose_device()) < _METRIC_MODELS_BYTES:
            with self._isolate_generator():  # its objects may have finalizers
                self._generate = None
                gc.collect()
            release_memory()

    def report(self) -> dict[str, Any]:
        """Return the `generation` part of the run's header, with secrets hashed."""
        settings = self._recipe.settings
        videos = {path.name: dict(provenance) for path, provenance in self._provenance.items()}
        samplers = [provenance.pop("sampler", None) for provenance in videos.values()]
        locations = {"generator": settings.generator, "checkpoint": settings.checkpoint, "lora": settings.lora}
        return {
            **{name: location and redact_text(location) for name, location in locations.items()},
            "label": str(settings.tiling or ""),
            **self._recipe.facts,
            "arguments": redact_value(settings.arguments),
            "dependencies": read_manifest(self._video_directory).dependencies,
            "sampler": redact_value(samplers[0]) if samplers else None,
            "videos": videos,
        }

    def _store_outcomes(self, samples: list[Sample], outcomes: Sequence[Provenance | str | None]) -> None:
        for sample, outcome in zip(samples, outcomes, strict=True):
            if isinstance(outcome, str):
                self._failures[sample.path] = outcome
            elif outcome:
                self._provenance[sample.path] = outcome

    def _choose_device(self) -> Any:
        from vbench.models.hardware import choose_device

        return choose_device(self._asked_device)

    @contextmanager
    def _isolate_generator(self) -> Iterator[None]:
        """Give the user's code a working directory of its own, and keep it from ending the process with code 0."""
        with chdir(self._generator_working_directory):
            try:
                yield
            except SystemExit as error:
                raise InputError(f"The generator called sys.exit({error.code!r}), so the run did not finish.") from None
            finally:
                self._generator_working_directory = os.getcwd()

    def _load_generator(self) -> None:
        if self._generate is not None:
            return
        settings, device = self._recipe.settings, self._choose_device()
        self._generator_working_directory = os.getcwd()
        with self._dependencies.watch_loading(), self._isolate_generator():
            if factory := split_factory(settings.generator):
                self._generate = load_factory(*factory, settings, device)
            else:
                from vbench.generation.pipelines import PipelineGenerator

                self._generate = PipelineGenerator(settings, self._recipe.fps, device, self._group, self._team.beat)

    def _build_provenance(self, sample: Sample) -> Provenance:
        return {
            "inputs": hash_generation_inputs(self._recipe.fingerprint, sample.prompt.text, sample.input_hashes or {}),
            "seed": sample_seed(self._recipe.settings.seed, sample.prompt.text, sample.index),
        }

    def _read_provenance(self, sample: Sample) -> Provenance | None:
        """Return None if the video is absent or damaged. Any other video under its name is never overwritten."""
        video = VideoFile(sample.path)
        try:
            comment, info = video.comment(), video.probe()
            provenance = dict(json.loads(comment))
        except VideoError:
            return None
        except (ValueError, TypeError):
            provenance = {}
        if not self._build_provenance(sample).items() <= provenance.items():
            raise InputError(f"{sample.path} was not made by this generator from these inputs. Move it away.")
        return provenance | {"frames": info.frames, "fps": info.fps}

    def _make_video(self, sample: Sample) -> Provenance | str | None:
        try:
            with self._group.together():
                self._write_video(sample)
        except InputError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return f"it could not be generated: {reason_for(error)}"
        return self._read_provenance(sample) if self._group.rank == 0 else None

    def _write_video(self, sample: Sample) -> None:
        generate, rewrite, provenance = self._generate, self._rewrite, self._build_provenance(sample)
        assert generate is not None
        prompt, input_paths = sample.prompt.text, get_input_paths(sample.prompt)
        if rewrite:
            prompt = provenance["rewritten"] = self._group.first(lambda: rewrite(sample.prompt.text))
        if sampler := getattr(generate, "sampler", None):
            provenance["sampler"] = redact_value(sampler)
        fps = self._recipe.fps or getattr(generate, "fps", None) or DEFAULT_FPS
        # A diffusers pipeline's chunks are time-first, and a factory's may be either.
        chunk_reader = ChunkReader(None if split_factory(self._recipe.settings.generator) else False)
        is_writer = self._group.rank == 0
        with VideoWriter(sample.path.absolute(), fps, json.dumps(provenance)) if is_writer else nullcontext() as writer:

            def write_chunk(chunk: Any) -> None:
                assert writer is not None
                for frame in chunk_reader.read_chunk(chunk):
                    writer.write(frame)
                self._team.beat()

            with self._dependencies.watch_generation(input_paths.values()), self._isolate_generator():
                if hasattr(generate, "stream"):
                    generate.stream(prompt, provenance["seed"], write_chunk, **input_paths)
                else:
                    output = generate(prompt, provenance["seed"], **input_paths)
                    for chunk in output if isinstance(output, Iterator) else [output]:
                        write_chunk(chunk)
            chunk_reader.check_finished()
            for kind, digest in (sample.input_hashes or {}).items():
                if remembered_hash(Path(input_paths[kind])) != digest:
                    raise VideoError(f"its {kind} {input_paths[kind]} changed during the run")
