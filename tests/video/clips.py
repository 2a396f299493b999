"""Small videos, made to order."""

from fractions import Fraction

import av
import numpy as np

from facetrail.video.reader import Video

RATE = 25
GROUPS = {"g": "10", "bf": "2"}
X26X = {"preset": "ultrafast", "crf": "12"} | GROUPS
FAST = {
    "libx264": X26X,
    "libx265": X26X | {"x265-params": "log-level=0"},
    "libvpx": {"cpu-used": "8", "g": "10"},
    "mpeg4": GROUPS,
    "mpeg2video": GROUPS,
}


def numbered(count, width=64, height=48):
    """Pictures that show their number as eight black or white stripes, above noise."""
    rng = np.random.default_rng(0)
    pictures = rng.integers(0, 256, (count, height, width, 3), np.uint8)
    for number, picture in enumerate(pictures):
        picture[: height // 2] = 255 * (number >> (8 * np.arange(width) // width) & 1)[:, None]
    return list(pictures)


def number_of(picture):
    luma = picture.luma()
    stripes = luma[len(luma) // 4, (2 * np.arange(8) + 1) * luma.shape[1] // 16]
    return int((stripes > 128) @ 2 ** np.arange(8))


def write_clip(path, pictures, codec="libx264", *, times=None, sound=None, muxer=None, prepare=None, **options):
    """`sound` is a codec, a start in seconds and mono samples at 48 kHz. `prepare` gets the video stream."""
    with av.open(f"file:{path}", "w", options=muxer or {}) as container:
        pixel_format = options.pop("pix_fmt", "yuv420p")
        stream = container.add_stream(codec, RATE, FAST.get(codec, {}) | options)
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.bit_rate = pixel_format, 0 if codec.startswith("libx") else 2_000_000
        if times is not None and codec != "mpeg2video":  # which allows only the standard rates
            context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        if sound:
            audio = container.add_stream(sound[0], 48_000, layout="mono", bit_rate=96_000)
            samples = av.AudioFrame.from_ndarray(sound[2][None].astype(np.float32), "flt", "mono")
            samples.sample_rate, samples.time_base = 48_000, Fraction(1, 48_000)
            samples.pts = round(sound[1] * 48_000)
            resampler = av.AudioResampler("flt", "mono", 48_000, frame_size=960)
            for part in resampler.resample(samples) + resampler.resample(None):
                container.mux(audio.encode(part))
            container.mux(audio.encode())
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))
            frame.pts, frame.time_base = (
                round(1000 * (index / RATE if times is None else times[index])),
                Fraction(1, 1000),
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_all(path, start=None, end=None):
    with Video(path) as video:
        return list(video.frames(start, end))


def flash_and_beep(path, video_codec="libx264", audio_codec="aac", video_start=0.6, audio_start=0.0, muxer=None):
    """Three seconds in which the picture flashes and the sound beeps together, at 2 s."""
    times = np.arange(video_start, 3, 1 / RATE)
    pictures = [np.full((48, 64, 3), 255 * (abs(time - 2) < 0.01), np.uint8) for time in times]
    clock = np.arange(audio_start, 3, 1 / 48_000)
    samples = np.sin(2 * np.pi * 1000 * clock) * 0.8 * ((clock >= 2) & (clock < 2.1))
    return write_clip(path, pictures, video_codec, times=times, sound=(audio_codec, audio_start, samples), muxer=muxer)


def flash_time(path, after=-1):
    return next(frame.time for frame in read_all(path) if frame.time > after and frame.picture.luma().mean() > 128)


def beep_time(path, after=-1):
    """On the player's clock."""
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono")
        for decoded in container.decode(audio=0):
            for frame in resampler.resample(decoded):
                loud = np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3)
                if len(loud) and frame.time > after:
                    return frame.time + loud[0] / frame.sample_rate - container.start_time / av.time_base
    raise AssertionError("no beep")
