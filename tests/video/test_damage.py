import re
from fractions import Fraction

import av
import numpy as np
import pytest

from facetrail.video.reader import DamagedVideo, Video
from facetrail.video.seek import FrameSeeker
from tests.video.clips import RATE, number_of, numbered, read_all, write_clip

COUNT = 120
KINDS = {  # the codecs of picture and sound, and other options
    "h264.mp4": ("libx264", "aac", {}),
    "hevc.mp4": ("libx265", None, {}),
    "h264.mov": ("libx264", "pcm_s16le", {}),
    "prores.mov": ("prores", None, {"pix_fmt": "yuv422p10le"}),
    "h264.mkv": ("libx264", "pcm_s16le", {}),
    "vp8.webm": ("libvpx", "libopus", {}),
    "browser.webm": ("libvpx", None, {"muxer": {"live": "1"}}),
    "mpeg4.avi": ("mpeg4", "pcm_s16le", {}),
    "mjpeg.avi": ("mjpeg", None, {"pix_fmt": "yuvj420p"}),
    "h264.ts": ("libx264", "aac", {}),
    "padded.ts": ("mpeg2video", None, {"muxer": {"muxrate": "3000000"}}),
    "camcorder.m2ts": ("libx264", None, {}),
    "mpeg2.mpg": ("mpeg2video", "mp2", {}),
    "wmv2.wmv": ("wmv2", None, {}),
    "h264.flv": ("libx264", None, {}),
    "vp8.ogv": ("libvpx", None, {}),
}


def write_kind(folder, name, times=None):
    """The sound is silence, which in PCM looks just like a hole."""
    codec, sound, options = KINDS[name]
    silence = sound and (sound, 0, np.zeros(48_000 * COUNT // RATE))
    return write_clip(
        folder / name, numbered(COUNT if times is None else len(times)), codec, sound=silence, times=times, **options
    )


def spoil(path, start, length, fill=bytes):
    """Overwrite a part of a file, given in shares of its size."""
    data = bytearray(path.read_bytes())
    start, length = int(start * len(data)), int(length * len(data))
    data[start : start + length] = fill(length)
    path.write_bytes(data)
    return path


def read_damaged(path):
    frames = []
    with pytest.raises(DamagedVideo) as raised, Video(path) as video:
        frames.extend(video.frames())
    return frames, str(raised.value)


def named_times(message):
    return [float(time) for time in re.findall(r"near frame \d+, at ([\d.]+) s", message)]


def assert_true_times(frames, whole):
    assert len(frames) >= 5
    assert [frame.time for frame in frames] == pytest.approx([whole[number_of(f.picture)].time for f in frames])


@pytest.mark.parametrize("name", KINDS)
def test_a_hole_is_named_with_its_time_and_later_times_are_true(tmp_path, name):
    path = write_kind(tmp_path, name)
    data, whole = path.read_bytes(), read_all(path)
    noise = np.random.default_rng(0).bytes
    for hole in ((0.1, 0.2), (0.4, 0.2), (0.65, 0.2), (0.5, 0.03), (0.3, 0.1, noise)):
        path.write_bytes(data)
        frames, message = read_damaged(spoil(path, *hole))
        pairs = zip(whole, frames, strict=False)
        changed = next(one for one, other in pairs if (one.picture.luma() != other.picture.luma()).any())
        assert named_times(message)[0] == pytest.approx(changed.time, abs=0.2), message
        assert_true_times(frames[-5:], whole)
        assert frames[-1].time == pytest.approx(whole[-1].time)


@pytest.mark.parametrize("name", [name for name in KINDS if not name.endswith((".mpg", ".ogv"))])
def test_dropped_frames_and_pauses_are_no_damage(tmp_path, name):
    slots = np.cumsum(np.random.default_rng(0).choice([1, 1, 1, 2, 3, 40], 60))
    assert len(read_all(write_kind(tmp_path, name, slots / RATE))) == 60


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".mp4"])
@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"x264-params": "open-gop=1:b-adapt=0:repeat-headers=1", "bf": "3"}),
        ("libx264", {"x264-params": "intra-refresh=1:repeat-headers=1"}),
        ("libx265", {"bf": "3"}),
        ("mpeg2video", {}),
    ],
)
def test_a_clip_that_was_trimmed_without_encoding_is_no_damage(tmp_path, suffix, codec, options):
    source = write_clip(tmp_path / "whole.mkv", numbered(60), codec, **options)
    for late in (0, 3):
        with av.open(source) as whole, av.open(path := tmp_path / f"trimmed{suffix}", "w") as trimmed:
            stream = trimmed.add_stream_from_template(whole.streams.video[0])
            packets = [packet for packet in whole.demux() if packet.size]
            key = [at for at, packet in enumerate(packets) if packet.is_keyframe][1]
            for packet in packets[key + late : -4]:
                packet.stream = stream
                trimmed.mux(packet)
        assert len(read_all(path)) > 15


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mjpeg.avi", "h264.ts"])
def test_each_of_several_holes_is_named(tmp_path, name):
    whole = read_all(path := write_kind(tmp_path, name))
    frames, message = read_damaged(spoil(spoil(path, 0.2, 0.05), 0.7, 0.05))
    assert named_times(message) == pytest.approx([0.2 * COUNT / RATE, 0.7 * COUNT / RATE], abs=0.3)
    assert_true_times(frames[-5:], whole)


@pytest.mark.parametrize("name", ["h264.mkv", "browser.webm", "mjpeg.avi"])
def test_a_hole_that_no_frame_follows_is_named(tmp_path, name):
    frames, message = read_damaged(spoil(write_kind(tmp_path, name), 0.95, 0.049))
    assert named_times(message)[0] == pytest.approx(frames[-1].time, abs=0.2)


def test_an_mp4_in_fragments_is_read_up_to_its_hole(tmp_path):
    path = write_clip(tmp_path / "a.mp4", numbered(COUNT), muxer={"movflags": "frag_keyframe+empty_moov"})
    assert len(read_all(path)) == COUNT
    with av.open(path) as container:
        fragment = [packet.pos for packet in container.demux() if packet.is_keyframe][6]
    data = bytearray(path.read_bytes())
    header = data.rindex(b"moof", 0, fragment) - 4
    data[header : header + 4096] = bytes(4096)
    path.write_bytes(data)
    frames, message = read_damaged(path)
    assert len(frames) == 60 and named_times(message) == [pytest.approx(frames[-1].time, abs=0.01)]


def test_an_avi_that_lost_bytes_and_so_its_index_is_timed_by_its_header(tmp_path):
    whole = read_all(path := write_kind(tmp_path, "mjpeg.avi"))
    frames, message = read_damaged(spoil(path, 0.4, 0.2, lambda _: b""))
    assert "later times may be wrong" in message
    assert_true_times(frames[-5:], whole)


def test_packets_lost_from_a_transport_stream_are_named(tmp_path):
    data = (path := write_kind(tmp_path, "h264.ts")).read_bytes()
    middle = len(data) // 376 * 188
    path.write_bytes(data[:middle] + data[middle + 50 * 188 :])
    assert named_times(read_damaged(path)[1]) == [pytest.approx(COUNT / RATE / 2, abs=0.3)]


def test_zeros_within_one_hevc_frame_are_named(tmp_path):
    path = write_clip(tmp_path / "a.mp4", numbered(30, 128, 96), "libx265")
    with av.open(path) as container:
        key = [packet for packet in container.demux() if packet.is_keyframe][1]
    with path.open("r+b") as file:
        file.seek(key.pos + key.size // 2)
        file.write(bytes(512))
    assert named_times(read_damaged(path)[1]) == [pytest.approx(0.4, abs=0.15)]


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mjpeg.avi", "h264.ts"])
def test_frames_after_a_hole_have_one_number_and_time_however_they_are_reached(tmp_path, name):
    frames, _ = read_damaged(path := spoil(write_kind(tmp_path, name), 0.3, 0.2))
    with FrameSeeker(path) as seeker:
        assert seeker.times.tolist() == [frame.time for frame in frames]
        assert number_of(seeker[-3].picture) == COUNT - 3


def recording(path, codec="libx264", start=0, size=(64, 48), **muxer):
    return write_clip(path, numbered(40, *size), codec, times=start + np.arange(40) / RATE, muxer=muxer).read_bytes()


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize("second", [{}, {"start": 3000}])
def test_joined_recordings_are_read_whole(tmp_path, codec, second):
    path = tmp_path / "joined.ts"
    path.write_bytes(recording(path, codec) + recording(path, codec, **second))
    assert [number_of(frame.picture) for frame in read_all(path)] == [*range(40)] * 2


@pytest.mark.parametrize("order", ["ab", "ba", "aba"])
@pytest.mark.parametrize("service", ["1", "7"])
def test_a_joined_recording_in_another_stream_is_named(tmp_path, order, service):
    path, other = tmp_path / "joined.ts", {"mpegts_start_pid": "768", "mpegts_service_id": service}
    parts = {"a": recording(path, size=(128, 96)), "b": recording(path, **other)}
    path.write_bytes(b"".join(parts[part] for part in order))
    frames, message = read_damaged(path)
    assert f"another video stream is joined to it, and only {len(frames)} frames" in message


def test_a_second_camera_angle_is_no_joined_recording(tmp_path):
    with av.open(path := tmp_path / "angles.ts", "w") as container:
        streams = [container.add_stream("mpeg2video", RATE, width=64, height=48) for _ in range(2)]
        for index, picture in enumerate(numbered(60)):
            for stream in streams[index >= 40 :]:
                frame = av.VideoFrame.from_ndarray(picture)
                frame.pts, frame.time_base = index, Fraction(1, RATE)
                container.mux(stream.encode(frame))
        for stream in streams:
            container.mux(stream.encode())
    assert len(read_all(path)) in (40, 60)


@pytest.mark.parametrize(
    ("suffix", "time"), [("avi", 1.63), ("mkv", 1.87), ("mpg", 1.83), ("ts", 1.93), ("webm", 1.57), ("wmv", 2.03)]
)
def test_the_real_holes(shared_data, suffix, time):
    frames, message = read_damaged(shared_data.parent / "cases" / "videos" / f"hole_{suffix}.{suffix}")
    assert named_times(message) == [time]
    assert frames[-1].time == pytest.approx(119 / 30, abs=0.001)


def test_the_real_recordings_with_two_stream_ids(shared_data):
    _, message = read_damaged(shared_data.parent / "cases" / "videos" / "joined_other_pid.ts")
    assert "another video stream is joined to it, and only 60 frames, up to 1.97 s, were read" in message
