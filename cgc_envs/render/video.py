"""Writing frames as a GIF or an MP4."""

import itertools
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike, replacing
from cgc_envs.render.display import FRAMES_PER_SECOND

PALETTE_FRAMES = 100


def write_video(path: PathLike, frames: Iterable[Array], frames_per_second: int = FRAMES_PER_SECOND) -> None:
    """Write a whole video, or raise and leave no file.

    :param path: It ends in .gif or .mp4.
    :param frames: RGB images of one size.
    :param frames_per_second: How fast they play.
    """
    write = {".gif": _write_gif, ".mp4": _write_mp4}.get(Path(path).suffix.lower())
    if write is None:
        raise InputError(f"{path}: a video must end in .gif or .mp4")
    with replacing(path) as partial:
        write(partial, iter(frames), frames_per_second)


def _write_gif(path: Path, frames: Iterator[Array], rate: int) -> None:
    # One palette for all frames, so that colours do not flicker and only changes are stored.
    opening = list(itertools.islice(frames, PALETTE_FRAMES))
    sample = Image.fromarray(np.vstack([frame[::2, ::2] for frame in opening[::4]]))
    palette = sample.quantize(255, Image.Quantize.FASTOCTREE)
    images = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in itertools.chain(opening, frames)
    )
    delay = 1000 / rate
    next(images).save(path, save_all=True, append_images=images, duration=delay, loop=0, optimize=False)


def _write_mp4(path: Path, frames: Iterator[Array], rate: int) -> None:
    # imageio's own writer never looks at ffmpeg's exit status.
    first = next(frames)
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {rate} -i -"
    encoding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -crf 15 -pix_fmt yuv420p -v error -xerror -y"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *encoding.split(), str(path.absolute())]
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin is not None
        ffmpeg.stdin.writelines(frame.tobytes() for frame in itertools.chain([first], frames))
    if ffmpeg.returncode:
        raise OSError(f"the video was not written: ffmpeg ended with status {ffmpeg.returncode}. Is the disk full?")
