"""Writing frames as a GIF or an MP4."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike, replacing
from cgc_envs.render.display import FRAMES_PER_SECOND

PALETTE_FRAMES = 100


def write_video(path: PathLike, frames: Iterable[Array]) -> None:
    suffix, frames = Path(path).suffix.lower(), iter(frames)
    if suffix not in (".gif", ".mp4"):
        raise InputError(f"{path}: a video must end in .gif or .mp4")
    opening = list(itertools.islice(frames, PALETTE_FRAMES))
    with replacing(path) as partial:
        if suffix == ".gif":
            # One palette for all frames, so that colours do not flicker and only changes are stored.
            palette = Image.fromarray(np.vstack([frame[::2, ::2] for frame in opening[::4]])).quantize(
                255, Image.Quantize.FASTOCTREE
            )
            images = (
                Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
                for frame in itertools.chain(opening, frames)
            )
            next(images).save(
                partial, save_all=True, append_images=images, duration=1000 / FRAMES_PER_SECOND, loop=0, optimize=False
            )
        else:
            writer = imageio_ffmpeg.write_frames(
                str(partial.absolute()), opening[0].shape[1::-1], fps=FRAMES_PER_SECOND, quality=7
            )
            writer.send(None)
            for frame in itertools.chain(opening, frames):
                writer.send(frame)
            writer.close()
