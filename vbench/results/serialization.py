"""The JSON of stored records and headers. Every key is written out here, so that renaming a field changes no file.

Readers ignore keys that they do not know. A later release can therefore add keys without a new format version.
"""

from typing import Any, get_args

from vbench.errors import InputError
from vbench.names import DIMENSIONS
from vbench.results.gate_options import GateOptions, Margins
from vbench.results.records import Measurement, Method, Record, Run, Status, VideoFormat, validate_number
from vbench.suite.suites import OFFICIAL, OFFICIAL_CONTENT_HASH

FORMAT_VERSION = 2

type Json = dict[str, Any]

_BENCHMARK = {"name": "vbench"}
_METRIC = {"aggregation": "weighted_mean", "higher_is_better": True}
_STATUSES = get_args(Status)
_MAX_WEIGHT = 1e9


def serialize_measurement(measurement: Measurement) -> Json:
    """Return the keys that journal lines and records share."""
    return {
        "value": measurement.value,
        "weight": measurement.weight,
        "details": measurement.details,
        "status": measurement.status,
        "reason": measurement.reason,
    }


def deserialize_measurement(stored: Json) -> Measurement:
    """Invert `serialize_measurement`."""
    return Measurement(stored["value"], stored["weight"], stored["details"], stored["status"], stored["reason"])


def serialize_method(method: Method) -> Json:
    """Return the JSON of a method. Journal keys hash it, so any change here discards every journal."""
    return {"rule": method.rule, "weights": method.weights, "options": method.options, "verified": method.verified}


def deserialize_method(stored: Json) -> Method:
    """Invert `serialize_method`."""
    weights = {name: _validate_text(digest) for name, digest in stored["weights"].items()}
    return Method(_validate_text(stored["rule"]), weights, dict(stored["options"]), bool(stored["verified"]))


def serialize_record(record: Record) -> Json:
    """Return one line of a run file."""
    return serialize_measurement(record) | {
        "dimension": record.dimension,
        "prompt": record.prompt,
        "index": record.index,
        "inputs": record.input_hashes,
        "target": record.target_hash,
        "video": record.video,
        "content": record.content,
        "clip": record.clip,
        "seconds": record.seconds,
        "video_format": record.video_format and _serialize_video_format(record.video_format),
        "frames_hash": record.frames_hash,
        "blank": record.is_blank,
    }


def deserialize_record(stored: Json) -> Record:
    """Invert `serialize_record`. Format 1 lacks the keys that have defaults here."""
    value, weight, status = stored["value"], validate_number(stored["weight"], _MAX_WEIGHT), stored["status"]
    if status not in _STATUSES or (status == "scored") != (value is not None and weight > 0):
        raise ValueError(f"a record has status={status!r:.20}, value={value!r:.20} and weight={weight}")
    return Record(
        None if value is None else validate_number(value),
        weight,
        dict(stored["details"]),
        status,
        _validate_text(stored["reason"]),
        dimension=_validate_text(stored["dimension"]),
        prompt=_validate_text(stored["prompt"]),
        index=int(stored["index"]),
        input_hashes=stored.get("inputs"),
        target_hash=stored.get("target"),
        video=_validate_text(stored["video"]),
        content=_validate_text(stored["content"]),
        clip=_validate_text(stored["clip"]),
        seconds=float(stored["seconds"]),
        video_format=_deserialize_video_format(stored["video_format"]) if stored.get("video_format") else None,
        frames_hash=stored.get("frames_hash", ""),
        is_blank=stored.get("blank", False),
    )


def serialize_run(run: Run) -> Json:
    """Return a run's metadata, without its records."""
    return {
        "id": run.run_id,
        "name": run.name,
        "benchmark": _BENCHMARK,
        "profile": run.profile,
        "protocol": run.protocol,
        "suite": run.suite,
        "suite_label": run.suite_label,
        "source": run.source,
        "methods": {dimension: serialize_method(method) for dimension, method in run.methods.items()},
        "metrics": dict.fromkeys(run.methods, _METRIC),
        "working_directories": run.working_directories,
        "libraries": run.libraries,
        "generation": run.generation,
        "early_stop": run.early_stop and _serialize_gate_options(run.early_stop),
        "notes": run.notes,
    }


def deserialize_run(stored: Json) -> Run:
    """Invert `serialize_run`. Format 1 lacks the keys that have defaults here."""
    name = _validate_text(stored["name"])
    benchmark = stored.get("benchmark", _BENCHMARK)["name"]
    if benchmark != _BENCHMARK["name"]:
        raise InputError(
            f"The run {name!r} is of the benchmark {benchmark!r}, from a newer release. Upgrade to read it."
        )
    # Earlier releases took a copy of the official suite in another layout for a suite of the user's own.
    suite = _validate_text(stored["suite"]).replace(f"file {OFFICIAL_CONTENT_HASH[:8]}", OFFICIAL)
    methods = {dimension: deserialize_method(method) for dimension, method in stored["methods"].items()}
    return Run(
        name=name,
        profile=_validate_text(stored["profile"]),
        protocol=_validate_text(stored["protocol"]),
        suite=suite,
        source=_validate_text(stored["source"]),
        methods={dimension: method for dimension, method in methods.items() if dimension in DIMENSIONS},
        records=[],
        generation=None if stored["generation"] is None else dict(stored["generation"]),
        run_id=stored.get("id", name),
        suite_label=stored.get("suite_label", ""),
        working_directories=dict(stored.get("working_directories", {})),
        libraries=dict(stored.get("libraries", {})),
        early_stop=_deserialize_gate_options(stored["early_stop"]) if stored.get("early_stop") else None,
        notes=tuple(stored.get("notes", ())),
        unknown_dimensions=tuple(dimension for dimension in methods if dimension not in DIMENSIONS),
    )


def _serialize_video_format(video_format: VideoFormat) -> Json:
    return {
        "width": video_format.width,
        "height": video_format.height,
        "fps": video_format.fps,
        "frame_count": video_format.frame_count,
        "codec": video_format.codec,
    }


def _deserialize_video_format(stored: Json) -> VideoFormat:
    return VideoFormat(stored["width"], stored["height"], float(stored["fps"]), stored["frame_count"], stored["codec"])


def _serialize_gate_options(options: GateOptions) -> Json:
    return {
        "margin": options.margins.default,
        "dimension_margins": options.margins.by_dimension,
        "dimensions": options.dimensions,
        "allow_format_change": options.allow_format_change,
        "alpha": options.alpha,
    }


def _deserialize_gate_options(stored: Json) -> GateOptions:
    return GateOptions(
        Margins(float(stored["margin"]), dict(stored["dimension_margins"])),
        tuple(stored["dimensions"]) if stored["dimensions"] else None,
        bool(stored["allow_format_change"]),
        float(stored["alpha"]),
    )


def _validate_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value
