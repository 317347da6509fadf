"""How far `auto` and `half` move each dimension from fp32."""

import argparse
import tempfile
from pathlib import Path

import vbench
from benchmarks.clips import SHAPES, entry, make_clip
from vbench import dimensions
from vbench.api import Scores
from vbench.names import PROFILES, parse_dimensions
from vbench.results.tables import as_markdown


def format_drift(name: str, actual: Scores, expected: Scores) -> str:
    """Format the largest difference on any video, then the difference in the dimension's score."""
    pairs = zip(actual.per_video[name], expected.per_video[name], strict=True)
    video_drift = max(abs((first or 0) - (second or 0)) for first, second in pairs)
    dimension_drift = abs(actual.get(name, 0) - expected.get(name, 0))
    return " / ".join(f"{drift:.1e}" if drift else "0" for drift in (video_drift, dimension_drift))


def main() -> None:
    """Print one row per dimension, with one column per shape and precision."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", type=Path, default=[None] * 4, help="videos to cut the clips from")
    parser.add_argument("--dimension", nargs="+", default=["all"])
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=["small"])
    parser.add_argument("--profile", choices=PROFILES, default="official")
    parser.add_argument("--precision", nargs="+", choices=("auto", "half"), default=["half"])
    parser.add_argument("--label", default="person", help="the object that the detector's dimensions look for")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    options = {"profile": arguments.profile, "device": arguments.device}
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        clip_lists = [
            [
                make_clip(Path(directory, f"{shape}-{index}.mp4"), SHAPES[shape], source, index)
                for index, source in enumerate(arguments.sources)
            ]
            for shape in arguments.shape
        ]
        for name in dimensions.select(arguments.profile, parse_dimensions(arguments.dimension)):
            prompt = entry(name, arguments.label)
            cells = []
            for clips in clip_lists:
                expected = vbench.score(clips, name, prompt, precision="fp32", **options)
                for precision in arguments.precision:
                    actual = vbench.score(clips, name, prompt, precision=precision, **options)
                    cells.append(format_drift(name, actual, expected))
            rows.append([name, *cells])
            vbench.release_models()
    columns = [f"{precision}, {shape}" for shape in arguments.shape for precision in arguments.precision]
    print("Worst video (limit 1e-3) / dimension (limit 3e-4)\n")
    print(as_markdown(["Dimension", *columns], rows))


if __name__ == "__main__":
    main()
