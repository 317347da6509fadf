"""Get measurements: from the journal where it has them, and otherwise from whichever rank is free."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vbench import files
from vbench.assets import cache
from vbench.dimensions.base import Dimension, Options
from vbench.errors import InputError, VideoError
from vbench.file_state import HashedFile, read_signature
from vbench.lanes import plan_stretches
from vbench.request import Request
from vbench.results.journal import Journal
from vbench.results.records import Measurement, Method
from vbench.results.serialization import serialize_method
from vbench.scheduling import Team
from vbench.scorer import Question, Scorer
from vbench.scorers import Scorers
from vbench.video.clips import Reader
from vbench.video.images import open_video
from vbench.video.migration import decodes_as_in_version_1
from vbench.video.source import TooLarge, Video, VideoInfo

_CHANGED = "it changed during the run"


@dataclass(frozen=True)
class Footage:
    """A video that could be opened."""

    path: Path
    content: str
    info: VideoInfo
    # The file's state when `content` was hashed.
    signature: Hashable = field(default=None, compare=False, kw_only=True)

    def identity(self) -> Hashable:
        """All that decides its frames and their rate."""
        if self.info.has_repeated_frames:
            return self.content, self.info.fps, "repeated"
        return self.content, self.info.fps

    def open(self, reader: Reader) -> Video:
        return open_video(self.path, self.info.fps, self.info.has_repeated_frames)

    @property
    def source(self) -> "Footage":
        """The whole video that these frames come from."""
        return self

    @property
    def seconds(self) -> float:
        return self.source.info.frames / self.source.info.fps

    @property
    def stream(self) -> Hashable:
        """Equal for footage that one reader gives in a single pass."""
        return self

    @property
    def cost(self) -> float:
        return self.info.frames * self.info.width * self.info.height


Task = tuple[Footage, Question]
_Job = tuple[Footage, dict[str, Question]]  # by the key of each answer


class Measurer:
    """Every rank calls the same methods with the same arguments, and gets the same answers."""

    def __init__(self, request: Request, team: Team) -> None:
        self.team, self._fps, self._precision = team, request.fps, request.precision
        self._repeat_gif_frames = request.profile != "official"
        self._options = Options(request.imaging_mode)
        self.scorers = Scorers(request.device, request.precision, self._options, team.beat)
        self._readers: dict[int, Reader] = defaultdict(Reader)  # by lane
        self._journal = Journal(request.output_path)
        self._methods: dict[Dimension, Method] = {}
        self._inspected: dict[Path, Footage | VideoError] = {}

    def inspect(self, paths: Iterable[Path]) -> dict[Path, Footage | VideoError]:
        new = [path for path in dict.fromkeys(paths) if path not in self._inspected]
        self._inspected |= zip(new, self.team.map(self._inspect, new), strict=True)
        return self._inspected

    def _inspect(self, path: Path) -> Footage | VideoError:
        try:
            signature = read_signature(path)
            info = open_video(path, self._fps, self._repeat_gif_frames).probe()
            content = files.content_hash(path)
            if read_signature(path) != signature:
                raise VideoError(_CHANGED)
            return Footage(path, content, info, signature=signature)
        except TooLarge as error:
            raise InputError(f"Cannot take {path}: {error}.") from None
        except VideoError as error:
            return error
        except OSError as error:
            return VideoError(f"it cannot be read ({error.strerror})")

    def method(self, dimension: Dimension) -> Method:
        if dimension not in self._methods:
            hashes = self.team.each(lambda: {a.name: cache.remembered_hash(cache.fetch(a)) for a in dimension.assets})
            if any(other != hashes[0] for other in hashes):
                raise InputError(f"The nodes' caches hold different weights for {dimension.name}.")
            options = {name: getattr(self._options, name) for name in dimension.reads.options}
            if any(model.assets for model in dimension.reads.needs):
                options["precision"] = self._precision
            verified = all(cache.is_published(asset, hashes[0][asset.name]) for asset in dimension.assets)
            self._methods[dimension] = Method(dimension.version, hashes[0], options, verified)
        return self._methods[dimension]

    def measure(self, tasks: Sequence[Task], label: str = "Scoring") -> list[Measurement]:
        if not tasks:
            return []
        methods = {
            dimension: files.value_hash([dimension.name, serialize_method(self.method(dimension))])
            for dimension in dict.fromkeys(question.dimension for _, question in tasks)
        }
        keys = [files.value_hash([footage.identity(), methods[q.dimension], q.target]) for footage, q in tasks]
        known, outdated = self.team.first(lambda: self._journal.look_up(set(keys)))
        paths = {key: footage.path for key, (footage, _) in zip(keys, tasks, strict=True) if key in outdated}
        known |= self._migrate_measurements({key: outdated[key] for key in paths if key not in known}, paths)
        jobs: dict[Footage, dict[str, Question]] = defaultdict(dict)
        copies: dict[Hashable, Footage] = {}
        for key, (footage, question) in zip(keys, tasks, strict=True):
            if key not in known:
                jobs[copies.setdefault(footage.identity(), footage)][key] = question
        for answers in self._run(list(jobs.items()), label):
            known |= answers
        return [known[key] for key in keys]

    def _migrate_measurements(self, outdated: dict[str, Measurement], paths: dict[str, Path]) -> dict[str, Measurement]:
        """Keep, and journal anew, the measurements of version 1 whose videos still decode to the same pixels."""
        if not outdated:
            return {}
        videos = list(dict.fromkeys(paths[key] for key in outdated))
        is_unchanged = dict(zip(videos, self.team.map(decodes_as_in_version_1, videos), strict=True))
        valid = {key: measurement for key, measurement in outdated.items() if is_unchanged[paths[key]]}
        self.team.first(lambda: self._journal.append(valid))
        return valid

    def _run(self, jobs: list[_Job], label: str) -> list[dict[str, Measurement]]:
        if not jobs:
            return []
        asked = [question for _, questions in jobs for question in questions.values()]
        # A device that one rank cannot use must end the run on all.
        counts = self.team.each(lambda: len(self.scorers.lanes(asked)))
        costs = [footage.cost * len(questions) for footage, questions in jobs]
        stretches = plan_stretches([footage.stream for footage, _ in jobs], costs, sum(counts))
        scorers = self.scorers.lanes(asked)[: len(stretches)]
        lanes = [partial(self._answer, scorer, self._readers[lane]) for lane, scorer in enumerate(scorers)]
        return self.team.share(lanes, jobs, stretches, label)

    def _answer(self, scorer: Scorer, reader: Reader, job: _Job) -> dict[str, Measurement]:
        footage, questions = job
        signature = read_signature(footage.path)
        measurements = scorer.score(footage.open(reader), [*questions.values()], footage.info)
        file = HashedFile(footage.path, footage.content, footage.source.signature)
        # The journal would otherwise keep another video's scores under this one's hash.
        if not file.is_unchanged(files.content_hash) or read_signature(footage.path) != signature:
            measurements = [Measurement.without_value("failed", _CHANGED)] * len(questions)
        answers = dict(zip(questions, measurements, strict=True))
        self._journal.append(answers)
        return answers
