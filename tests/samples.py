"""Files for the hand-built model of handmade.py, from brightness levels."""

import av
import cv2
from handmade import SIZE_HW, picture


def write_still(path, level, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, picture(level, seed=seed))[1].tobytes())
    return path


def write_video(path, levels):
    """A lossless AVI at 100 frames a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 100)
        stream.height, stream.width, stream.pix_fmt = *SIZE_HW, "gray"
        for seed, level in enumerate(levels):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(level, seed=seed), "gray")))
        container.mux(stream.encode())
    return path
