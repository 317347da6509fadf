"""A few small frames from the start of a video, to embed in a page."""

import base64
import io
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from vbench.errors import VideoError
from vbench.video.images import open_video

_FRAMES = (0, 15, 7)  # start, stop and step: enough to show motion, and quick to decode
_SIZE = 160


def thumbnail(video: str) -> str | None:
    """As a data URL, or None if the video is gone or unreadable."""
    pictures = []
    try:
        for frame in islice(open_video(Path(video)).frames(), *_FRAMES):
            picture = Image.fromarray(frame.pixels())
            picture.thumbnail((_SIZE, _SIZE))
            pictures.append(np.asarray(picture))
        strip = np.hstack(pictures)
    except (VideoError, ValueError):
        return None
    data = io.BytesIO()
    Image.fromarray(strip).save(data, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
