import av
import numpy as np
import pytest

from facetrail.video.seek import FrameSeeker
from tests.video.clips import numbered, read_all, write_clip


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    """So that most frames have to be sought."""
    monkeypatch.setattr("facetrail.video.seek.RECENT_PIXELS", 3 * 64 * 48)


def assert_exact(path):
    whole = read_all(path)
    with FrameSeeker(path) as seeker:
        assert seeker.times.tolist() == [frame.time for frame in whole]
        for index in [*np.random.default_rng(0).permutation(len(whole))[:25].tolist(), 0, -1]:
            assert (seeker[index].index, seeker[index].time) == (whole[index].index, whole[index].time)
            assert np.array_equal(seeker[index].picture.luma(), whole[index].picture.luma())
        with pytest.raises(IndexError):
            seeker[len(whole)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open_gop.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0", "bf": "3"}),
        ("a.mov", "libx265", {}),
        ("uneven.mkv", "libx264", {"times": np.cumsum(np.arange(60) % 7 * 0.03 + 0.01)}),
        ("a.ts", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("a.avi", "mpeg4", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.h264", "libx264", {}),
    ],
)
def test_any_frame_is_the_one_that_reading_through_gives(tmp_path, name, codec, options):
    assert_exact(write_clip(tmp_path / name, numbered(60), codec, **options))


def test_frames_that_an_edit_list_cuts_out_are_not_counted(tmp_path):
    source = write_clip(tmp_path / "whole.mp4", numbered(60))
    with av.open(source) as whole, av.open(tmp_path / "trimmed.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(whole.streams.video[0])
        for packet in whole.demux():
            if packet.size:
                cut = 4 * packet.duration
                packet.pts, packet.dts, packet.stream = packet.pts - cut, packet.dts - cut, stream
                trimmed.mux(packet)
    assert len(read_all(tmp_path / "trimmed.mp4")) == 56
    assert_exact(tmp_path / "trimmed.mp4")


def test_real_awkward_files_seek_exactly(shared_data):
    for name in ("ts_no_initial_keyframe.ts", "avi_nonmonotonic_pts.avi", "animated.gif"):
        assert_exact(shared_data / "formats" / name)


def test_a_truncated_video_has_the_frames_before_the_cut(tmp_path):
    path = write_clip(tmp_path / "clip.mkv", numbered(60))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with FrameSeeker(path) as seeker:
        assert 20 < len(seeker) < 35
        assert seeker[-1].index == len(seeker) - 1


def test_a_photo_has_one_frame(samples):
    assert_exact(samples / "portrait.jpg")
