"""CenterNet2 proposals, and the three-stage cascade that scores and moves them.

Past the proposals, boxes live on the host. They are few, and choosing among them on a GPU would wait for it each time.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_area, clip_boxes_to_image, nms, roi_align

from vbench.models.correlation import cell_positions
from vbench.models.layers import checked, sent
from vbench.models.pixels import Size
from vbench.models.weights import Weights

type ScoredBoxes = tuple[Tensor, Tensor]  # one frame's (boxes, 4) corners and their scores, best first

_STRIDES = (8, 16, 32, 64, 128)
_MAX_BOXES = 256
_KEEP_ABOVE = 0.5
# A final score is the square root of prior * mean vote, so a box needs that product to exceed this.
_MIN_PRODUCT = _KEEP_ABOVE**2 - 1e-6


class Proposals:
    def __init__(self, w: Weights) -> None:
        tower = w / "bbox_tower"
        self.tower = [(tower.conv(str(i)), tower.norm(str(i + 1), 1e-5, groups=32)) for i in (0, 3, 6, 9)]
        self.predict = w.conv(["agn_hm", "bbox_pred"])
        self.scales = [w[f"scales.{level}.scale"] for level in range(len(_STRIDES))]

    def __call__(self, pyramid: Sequence[Tensor]) -> list[ScoredBoxes]:
        """Each frame's boxes and their scores, best first."""
        outputs = [self._predict(level) for level in pyramid]
        checked(torch.cat([output.flatten() for output in outputs]))
        levels = [_candidates(*parts) for parts in zip(outputs, self.scales, _STRIDES, strict=True)]
        boxes, heat = (torch.cat(part, dim=1) for part in zip(*levels, strict=True))
        scores, order = heat.sqrt().sort(descending=True, stable=True)
        ranked = torch.cat([boxes.take_along_dim(order[..., None], dim=1), scores[..., None]], dim=2)
        # A box suppresses only lower-ranked ones, so those that the cascade would drop can skip the NMS.
        counts = (scores > _MIN_PRODUCT).sum(dim=1).tolist()
        proposals = []
        for rows, count in zip(ranked, counts, strict=True):
            kept = rows[nms(rows[:count, :4], rows[:count, 4], 0.9)].cpu()
            if len(kept) > _MAX_BOXES:
                kept = kept[kept[:, 4] >= kept[_MAX_BOXES - 1, 4]]
            proposals.append((kept[:, :4], kept[:, 4]))
        return proposals

    def _predict(self, x: Tensor) -> Tensor:
        for conv, norm in self.tower:
            x = norm(conv(x)).relu_()
        return self.predict(x).float()


def _candidates(output: Tensor, scale: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """One level's hottest cells, as boxes and their heat."""
    centres, cells = (cell_positions(output).flatten(2).mT + 0.5) * stride, output.flatten(2).mT
    reach = (cells[..., 1:] * scale).relu() * stride
    starts = centres - reach[..., :2]
    boxes = torch.cat([starts, torch.maximum(centres + reach[..., 2:], starts + 0.01)], dim=-1)
    heat, best = cells[..., 0].sigmoid().topk(min(1000, cells.shape[1]))
    return boxes.take_along_dim(best[..., None], dim=1), heat


def pool(pyramid: Sequence[Tensor], frame_indices: Tensor, boxes: Tensor, side: int) -> Tensor:
    """(boxes, 256, side, side), each box from its frame of the batch, at the level that suits its size."""
    indexed_boxes = torch.cat([frame_indices[:, None].float(), boxes], dim=1)
    levels = (4 + (box_area(boxes).sqrt() / 224 + 1e-8).log2()).floor().clamp(3, 5) - 3
    pooled = pyramid[0].new_zeros(len(boxes), pyramid[0].shape[1], side, side)
    for level, (features, stride) in enumerate(zip(pyramid, _STRIDES, strict=False)):
        if len(chosen := (levels == level).nonzero()[:, 0]):
            regions = sent(indexed_boxes[chosen], features.device)
            aligned = roi_align(features, regions, side, 1 / stride, sampling_ratio=0, aligned=True)
            pooled[sent(chosen, features.device)] = aligned
    return pooled


class _Stage:
    def __init__(self, w: Weights, index: int) -> None:
        head, predictor = w / "box_head" / index, w / "box_predictor" / index
        self.hidden = head.linear("fc1", "relu"), head.linear("fc2", "relu")
        self.classify = predictor.linear("cls_score")
        self.regress = predictor.linear("bbox_pred.0", "relu"), predictor.linear("bbox_pred.2")
        self.damping = 10 * (index + 1)

    def __call__(self, pyramid: Sequence[Tensor], frame_indices: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The moved boxes, and the probability that each is an object."""
        x = self.hidden[1](self.hidden[0](pool(pyramid, frame_indices, boxes, 7).flatten(1)))
        outputs = torch.cat([self.regress[1](self.regress[0](x)), self.classify(x)], dim=1).float().cpu()
        shift, growth = (outputs[:, :4] / self.damping).chunk(2, dim=1)
        sides = boxes[:, 2:] - boxes[:, :2]
        centres = boxes[:, :2] + sides / 2 + shift * sides
        half = (2 * growth).clamp(max=math.log(1000 / 16)).exp() * sides / 2
        return torch.cat([centres - half, centres + half], dim=1), outputs[:, 4:].softmax(dim=1)[:, 0]


class Cascade:
    def __init__(self, w: Weights) -> None:
        self.stages = [_Stage(w, index) for index in range(3)]

    def __call__(self, pyramid: Sequence[Tensor], proposals: Sequence[ScoredBoxes], size: Size) -> list[ScoredBoxes]:
        """Each frame's final boxes and their scores. A stage runs once for the whole batch."""
        boxes, priors = (torch.cat(parts) for parts in zip(*proposals, strict=True))
        frame_indices = torch.repeat_interleave(torch.tensor([len(scores) for _, scores in proposals], device="cpu"))
        votes = torch.zeros_like(priors)
        for done, stage in enumerate(self.stages):
            # Drop a box that would stay under the threshold even if every stage to come were certain of it.
            viable = (votes + len(self.stages) - done) / len(self.stages) * priors > _MIN_PRODUCT
            frame_indices, boxes, priors, votes = (column[viable] for column in (frame_indices, boxes, priors, votes))
            if not len(boxes):
                break
            boxes, vote = stage(pyramid, frame_indices, boxes)
            boxes, votes = clip_boxes_to_image(checked(boxes), size), votes + vote
        scores = (votes / len(self.stages) * priors).sqrt()
        masks = [(frame_indices == index) & (scores > _KEEP_ABOVE) for index in range(len(proposals))]
        return [_suppress_overlaps(boxes[mask], scores[mask]) for mask in masks]


def _suppress_overlaps(boxes: Tensor, scores: Tensor) -> ScoredBoxes:
    kept = nms(boxes, scores, 0.5)[:_MAX_BOXES]
    kept = kept[(boxes[kept, 2:] > boxes[kept, :2]).all(dim=1)]
    return boxes[kept], scores[kept]
