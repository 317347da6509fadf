"""Every dimension against VBench in fp32: the scores, the rows, and the stages behind them."""

import hashlib

import numpy as np
import pytest
import torch

from tests.parity.answers import SETS, answers, close, frames_of, measure, same_statistics, scorer_for
from vbench.dimensions import BY_PROFILE, motion
from vbench.models import catalog, pixels
from vbench.models.grit import pool_regions
from vbench.models.grit.text import LABEL
from vbench.results.records import weighted_mean


def flickering(models, seen, video, trace):
    assert hashlib.sha256(np.stack(frames_of(video["path"])).tobytes()).hexdigest() == trace["rgb_sha256"]
    close(seen.differences, trace["pair_mae"])


def likeness(cosines, features, trace):
    close(features[0][:8], trace["unit_feature_frame0"])
    close(cosines.to_previous, trace["cosine_to_previous"])
    close(cosines.to_first, trace["cosine_to_first"])


def subject(models, seen, video, trace):
    dino, first = models.get(catalog.DINO), frames_of(video["path"], [0])
    same_statistics(dino.prepare(first)[0], trace["input_frame0"])
    likeness(seen.subject, dino.features(first), trace)


def background(models, seen, video, trace):
    clip, first = models.get(catalog.CLIP_IMAGES), frames_of(video["path"], [0])
    same_statistics(pixels.normalised(clip.tower.crops(first), pixels.CLIP)[0], trace["input_frame0"])
    likeness(seen.background, clip.features(first), trace)


def appearance(models, seen, video, trace):
    clip, text = models.get(catalog.CLIP_IMAGES), models.get(catalog.CLIP_TEXT)
    style = video["auxiliary_info"]["appearance_style"]["appearance_style"]
    first = [seen.prepared(frame) for frame in frames_of(video["path"], [0])]
    same_statistics(pixels.normalised(clip.tower.crops(first), pixels.CLIP)[0], trace["input_frame0"])
    close(seen.features[0][:8], trace["unit_feature_frame0"])
    assert text.tokens(style) == trace["tokens"]
    close(text.feature(style)[:8], trace["unit_text_feature"])


def aesthetic(models, seen, video, trace):
    close(models.get(catalog.AESTHETIC).features(frames_of(video["path"], [0]))[0, :8], trace["unit_feature_frame0"])
    close(np.array(seen.scores) / 10, trace["frame_scores"])


def imaging(models, seen, video, trace):
    musiq, frames = models.get(catalog.MUSIQ), frames_of(video["path"])
    same_statistics(musiq.prepare(frames[:1], "longer")[0], trace["input_frame0"])
    close(seen.scores, trace["frame_scores"], 1e-3)  # on a scale of 100
    if "video_results_in_mode_None" in trace:
        close(musiq.scores(frames, "None").mean(), trace["video_results_in_mode_None"], 1e-3)


def prompt_match(models, seen, video, trace):
    text = models.get(catalog.VICLIP_TEXT)
    assert seen.indices() == trace["frame_indices"]
    same_statistics(pixels.normalised(torch.stack(seen.repeated(seen.seen)), pixels.CLIP), trace["input"])
    close(seen.feature[:8], trace["unit_video_feature"])
    assert text.tokens(video["prompt"]) == trace["tokens"]
    close(text.feature(video["prompt"])[:8], trace["unit_text_feature"])


def action(models, seen, video, trace):
    assert seen.indices() == trace["frame_indices"]
    same_statistics(
        pixels.normalised(torch.stack(seen.repeated(seen.seen)), pixels.IMAGENET).transpose(0, 1), trace["input"]
    )
    logits = seen.logits()
    best = np.argsort(-logits)[:5]
    close(logits[:8], trace["first_logits"], 1e-4)
    assert best.tolist() == trace["top5_indices"]
    close(1 / (1 + np.exp(-logits[best])), trace["top5_probabilities"])


def flow(models, seen, video, trace):
    raft, frames = models.get(catalog.RAFT), frames_of(video["path"], seen.wanted())
    field = raft.flow(frames[:2])[0]
    assert list(field.shape[1:]) == trace["padded_size"]
    assert seen.threshold == trace["threshold"]
    close(field[:, field.shape[1] // 2, field.shape[2] // 2], trace["flow_pair0_centre_uv"], 1e-4)
    close(field.mean(dim=(1, 2)), trace["flow_pair0_mean_uv"], 1e-4)
    if isinstance(seen, motion.DynamicPass):
        assert (list(seen.wanted()), seen.enough) == (trace["frame_indices"], trace["count"])
        lengths, extra = trace["pair_top5pct_flow"], []
    else:
        assert seen.allowance == trace["count"]
        lengths, extra = trace["pair_top2pct_flow"], raft.motion([frames[0], frames[-1], frames[0]], seen.share)
    skipped = frames[len(seen.motions) :]
    close([*seen.motions, *(raft.motion(skipped, seen.share) if len(skipped) > 1 else []), *extra], lengths, 1e-4)


def smoothness(models, seen, video, trace):
    image = models.get(catalog.AMT).predict(frames_of(video["path"], [0, 2]))[0]
    same_statistics(image, trace["padded_prediction0"])
    close(image[:, image.shape[1] // 2, image.shape[2] // 2], trace["padded_prediction0_centre_rgb"])
    close(np.array(seen.differences) / 255, np.array(trace["frame_mae"]) / 255)


def detections(models, seen, video, trace):
    grit = models.get(catalog.GRIT)
    assert seen.indices() == trace["frame_indices"]
    for frame, theirs, image in zip(seen.seen, trace["frames"], frames_of(video["path"]), strict=True):
        found, places = theirs["detections"], [(frame, box) for box in range(len(frame.boxes))]
        assert [list(box) for box in frame.boxes] == [each["box"] for each in found]
        close(frame.corners, [each["box_float"] for each in found], 1e-3)
        close(frame.scores, [each["box_score"] for each in found])
        assert grit.labels(places) == [each["label"] for each in found]
        if trace["task"] == "DenseCap":
            assert grit.descriptions(places) == [each["description"] for each in found]
        if stages := theirs.get("stages"):
            same_statistics(grit.prepare([image], image.shape[:2]), stages["input"])
            for level, name in zip(frame.pyramid, ("p3", "p4", "p5"), strict=True):
                same_statistics(level[frame.index, None], stages[name])
            regions = pool_regions(places)
            same_statistics(regions, stages["text_region_features"], 1e-4)
            start = torch.full((len(regions), 1), LABEL, device=regions.device)
            if "label_first_logits" in stages:
                state = grit.writer._next(start, 0, 196, grit.writer._remember(regions))
                same_statistics(grit.writer.to_logits(state), stages["label_first_logits"], 1e-4)


def captions(models, seen, video, trace):
    tagger = models.get(catalog.TAG2TEXT)
    assert seen.indices() == [trace["frame_indices"][slot] for slot in trace["caption_source_slot"]]
    assert seen.repeated(seen.seen) == trace["captions"]
    for theirs in trace["frames"]:
        image = tagger.image_tokens(frames_of(video["path"], [theirs["frame"]], 384))
        assert tagger.tags(image) == [theirs["tags"]]
        if stages := theirs.get("stages"):
            same_statistics(image[0], stages["image_embeds"])
            same_statistics(tagger.tag_logits(image)[0], stages["tag_logits"], 1e-4)
            same_statistics(tagger.encode_tags([theirs["tags"]], image)[0], stages["tag_encoder"])


QUICK = {
    "temporal_flickering": flickering,
    "subject_consistency": subject,
    "background_consistency": background,
    "appearance_style": appearance,
    "imaging_quality": imaging,
    "motion_smoothness": smoothness,
}
LARGE = {
    "aesthetic_quality": aesthetic,
    "temporal_style": prompt_match,
    "overall_consistency": prompt_match,
    "human_action": action,
    "dynamic_degree": flow,
    "static_filter": flow,
    **dict.fromkeys(["object_class", "multiple_objects", "spatial_relationship", "color"], detections),
    "scene": captions,
}
ROW_FIELDS = {
    "video_sim",
    "cnt_per_video",
    "cor_num_per_video",
    "frame_results",
    "cur_sim",
    "success_frame_count",
    "frame_count",
    "cur_success_frame_rate",
}


def named(names):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.large] * (n in LARGE)) for n in names])


@SETS
@named(QUICK | LARGE)
def test_fp32_gives_vbenchs_scores_rows_and_stages(source, name):
    expected, scorer = answers(source, name), scorer_for(name)
    measured = measure(scorer, name, expected["videos"])
    for video, (measurement, seen) in zip(expected["videos"], measured, strict=True):
        if video["video_results"] is None:
            assert measurement.status == "omitted"
        else:
            row = {"video_results": measurement.value, **measurement.details}
            theirs = {
                key: value for key, value in (video["trace"] | video).items() if key in {*ROW_FIELDS, "video_results"}
            }
            assert row.keys() - {"motion", "pairs"} == theirs.keys()
            assert isinstance(row["video_results"], bool) == isinstance(theirs["video_results"], bool)
            for key, value in theirs.items():
                close(row[key], value, 1e-3 if name == "imaging_quality" else 1e-5)
        if "same_as_video" not in video["trace"]:
            with scorer.models.running(list(seen.needs)):
                (QUICK | LARGE)[name](scorer.models, seen, video, video["trace"])
    if expected["score"] is not None:
        close(weighted_mean(measurement for measurement, _ in measured), expected["score"])


@SETS
@named([name for name in QUICK | LARGE if any(model.half_on for model in BY_PROFILE["official"][name].reads.needs)])
def test_auto_precision_stays_within_its_limits(source, name):
    expected, scorer = answers(source, name), scorer_for(name, "auto")
    needs = BY_PROFILE["official"][name].reads.needs
    if not any(scorer.models.in_half(model) for model in needs):
        pytest.skip("auto is fp32 on this hardware")
    measured = [measurement for measurement, _ in measure(scorer, name, expected["videos"])]
    scale = 100 if name == "imaging_quality" else 1
    close([each.value for each in measured], [video["video_results"] / scale for video in expected["videos"]], 1e-3)
    if expected["score"] is not None and len(measured) > 1:
        close(weighted_mean(measured), expected["score"], 3e-4)


@named(
    [
        name
        for name in QUICK | LARGE
        if name not in ("temporal_style", "multiple_objects", "spatial_relationship", "color")
    ]
)
def test_the_batch_size_changes_nothing(name):
    video, scorer = answers("rendered", name)["videos"][0], scorer_for(name)
    values = []
    for size in (1, 3, 64) if name in QUICK else (1, 5):
        scorer.batch_sizes[BY_PROFILE["official"][name].reads] = size
        ((measurement, _),) = measure(scorer, name, [video])
        values.append((measurement.value, measurement.details.get("motion", 0), measurement.details.get("pairs", 0)))
    close(values, [values[0]] * len(values), 1e-6)
