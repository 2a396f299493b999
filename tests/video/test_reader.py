import csv
import gc
import socket
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import facetrail
from facetrail.errors import FacetrailError
from facetrail.video.reader import DamagedVideo, Video
from tests.video.clips import RATE, beep_time, flash_and_beep, flash_time, number_of, numbered, read_all, write_clip

ORIENTATIONS = [(degrees, mirrored) for degrees in (0, 90, 180, 270) for mirrored in (False, True)]


def stored_as(path, upright, degrees, mirrored, **options):
    """A player turns the stored picture anticlockwise by `degrees`, then mirrors it."""
    stored = [np.rot90(picture[:, ::-1] if mirrored else picture, -degrees // 90) for picture in upright]
    return write_clip(
        path, stored, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored), **options
    )


@pytest.mark.parametrize("folder", ["formats", "clips"])
def test_every_real_file_gives_its_frame_count_with_advancing_times(shared_data, folder):
    with (shared_data / folder / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    assert len(rows) >= 20
    for row in rows:
        path = shared_data / folder / row["file"]
        if row["frames"] == "0":
            with pytest.raises(FacetrailError, match=f"{path.name}: has no video, only sound"):
                Video(path)
            continue
        with Video(path) as video:
            frames = [(frame.index, frame.time, frame.picture.size) for frame in video.frames()]
        indices, times, sizes = zip(*frames, strict=True)
        assert indices == tuple(range(int(row["frames"]))), path.name
        assert times[0] >= 0 and (np.diff(times) > 0).all(), path.name
        assert set(sizes) == {video.size}, path.name


@pytest.mark.parametrize(("degrees", "mirrored"), ORIENTATIONS)
def test_every_orientation_comes_out_upright(tmp_path, degrees, mirrored):
    upright = np.zeros((48, 64, 3), np.uint8)
    upright[:16, :16], upright[:16, 48:] = (255, 255, 255), (200, 30, 30)
    (frame,) = read_all(stored_as(tmp_path / "clip.mp4", [upright], degrees, mirrored))
    assert np.abs(frame.picture.rgb().astype(int) - upright).mean() < 3
    assert frame.picture.luma()[4, 4] > 200 > frame.picture.luma()[4, 60] > 50 > frame.picture.luma()[40, 4]
    assert frame.picture.yuv()[2][2, 30] > 180


def test_all_eight_orientations_give_the_same_landmarks(tmp_path, samples, model):
    upright = [frame.picture.rgb() for frame in read_all(samples / "moving.mp4", 1, 1.4)]
    tracks = []
    for degrees, mirrored in ORIENTATIONS:
        path = stored_as(
            tmp_path / "clip.mp4", upright, degrees, mirrored, crf="0"
        )  # lossless, so only the reader differs
        tracks.append([frame.faces[0].points for frame in facetrail.track(path, model)])
    distances = np.linalg.norm(np.subtract(tracks[1:], tracks[0]), axis=-1)
    assert distances.max() < 0.7


def test_wide_pixels_are_made_square_before_turning(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    (frame,) = read_all(write_clip(tmp_path / "clip.mp4", numbered(1), prepare=prepare))
    assert frame.picture.size == (48, 128)
    assert frame.picture.luma().shape == (128, 48)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mp4", "libx264", "yuv420p10le"),
        ("a.mp4", "libx264", "yuv444p"),
        ("a.mkv", "ffv1", "gray16le"),
        ("a.mkv", "ffv1", "gbrp10le"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.avi", "rawvideo", "bgr24"),
        ("a.avi", "rawvideo", "yuyv422"),
        ("a.nut", "rawvideo", "nv12"),
        ("a.nut", "rawvideo", "yuv420p16be"),
        ("a.mov", "png", "rgba"),
    ],
)
def test_any_pixel_format_gives_the_same_picture(tmp_path, name, codec, pixel_format):
    ramp = np.linspace(0, 255, 48).astype(np.uint8)[:, None, None] * np.ones((1, 64, 3), np.uint8)
    (frame,) = read_all(write_clip(tmp_path / name, [ramp], codec, pix_fmt=pixel_format))
    assert np.abs(frame.picture.rgb().astype(int) - ramp).max() < 8
    assert np.abs(frame.picture.luma().astype(int) - ramp[..., 0]).max() < 24  # limited range or full
    assert np.abs(frame.picture.yuv()[0] - (16 + ramp[..., 0] * (219 / 255))).max() < 5


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "mjpeg", {"pix_fmt": "yuvj420p"}),
        ("a.avi", "mjpeg", {"pix_fmt": "yuvj444p"}),
        ("a.mp4", "libx264", {"pix_fmt": "yuv422p10le"}),
        ("a.mkv", "ffv1", {"pix_fmt": "yuv411p"}),
        ("a.avi", "rawvideo", {"pix_fmt": "yuyv422"}),
        ("a.mov", "png", {"pix_fmt": "rgb24"}),
        ("a.mp4", "libx264", {"x264-params": "colormatrix=YCgCo"}),
    ],
)
def test_any_pixel_format_gives_the_same_colours(tmp_path, name, codec, options):
    orange = np.full((48, 64, 3), (230, 120, 30), np.uint8)
    (frame,) = read_all(write_clip(tmp_path / name, [orange], codec, **options))
    assert np.abs(frame.picture.rgb().astype(int) - orange).max() < 5
    assert [plane.shape for plane in frame.picture.yuv()] == [(48, 64), (24, 32), (24, 32)]
    assert [plane.mean() for plane in frame.picture.yuv()] == pytest.approx([138.5, 72.2, 182.7], abs=2)


def test_titles_in_an_old_code_page_do_no_harm(tmp_path):
    def prepare(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "Rene"

    path = write_clip(tmp_path / "clip.avi", numbered(3), "mpeg4", prepare=prepare)
    path.write_bytes(path.read_bytes().replace(b"Rene", "René".encode("latin-1")))
    assert len(read_all(path)) == 3


def test_an_interlaced_frame_shows_its_earlier_field(tmp_path):
    combed = np.zeros((48, 64, 3), np.uint8)
    combed[0::2, 8:24] = combed[1::2, 40:56] = 255
    path = write_clip(tmp_path / "clip.mp4", [combed] * 2, flags="+ildct", **{"x264-params": "tff=1"})
    luma = read_all(path)[0].picture.luma()
    assert luma[:, 16].min() > 200 and luma[:, 48].max() < 50


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.dv", "dvvideo", {}),
        ("a.avi", "dvvideo", {}),
        ("a.ts", "libx264", {"flags": "+ildct", "x264-params": "bff=1"}),
        ("a.mpg", "mpeg2video", {"flags": "+ildct"}),
    ],
)
def test_the_bottom_field_is_shown_if_it_is_the_earlier(tmp_path, name, codec, options):
    combed = np.zeros((576, 720, 3), np.uint8)
    combed[1::2] = 255
    frame, _ = read_all(write_clip(tmp_path / name, [combed] * 2, codec, **options))
    assert frame.picture.decoded.interlaced_frame
    assert frame.picture.luma().mean() > 200


def test_the_real_dv_shows_its_bottom_field(shared_data):
    (frame,) = read_all(shared_data.parent / "cases/videos/bottom_field_first.dv")
    stored = cv2.resize(frame.picture.decoded.to_ndarray()[:576], frame.picture.size).astype(int)
    assert np.abs(frame.picture.luma()[1::2] - stored[1::2]).max() <= 1
    assert np.abs(frame.picture.luma()[0::2] - stored[0::2]).max() > 20


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_containers_crop_is_applied_before_turning(tmp_path, degrees):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[8:44, 12:62] = (230, 120, 30)
    path = write_clip(tmp_path / "a.mov", [stored], crf="0", prepare=lambda s: s.set_display_rotation(degrees))
    # PyAV writes no clean aperture, so put one in by hand: its size, and its offset from the centre.
    data = path.read_bytes()
    clap = struct.pack(">I4s8i", 40, b"clap", 50, 1, 36, 1, 5, 1, 2, 1)
    at = data.rindex(b"avcC") - 4
    data = bytearray(data[:at] + clap + data[at:])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        start = data.rindex(box, 0, at) - 4
        struct.pack_into(">I", data, start, int.from_bytes(data[start : start + 4]) + len(clap))
    path.write_bytes(data)
    (frame,) = read_all(path)
    assert frame.picture.size == ((36, 50) if degrees else (50, 36))
    assert frame.picture.luma().min() > 130
    assert np.abs(frame.picture.rgb().mean(axis=(0, 1)) - (230, 120, 30)).max() < 6
    assert frame.picture.yuv()[2].min() > 160


def test_the_real_clean_aperture(shared_data):
    picture = read_all(shared_data.parent / "cases/videos/clap.mov")[0].picture
    assert np.array_equal(picture.luma(), picture.decoded.to_ndarray()[30:330, 40:440])


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"), [("a.mkv", "ffv1", "gray16le"), ("a.mov", "png", "gray16be")]
)
def test_16_bit_grey_is_scaled_by_the_bits_in_use(tmp_path, bits, name, codec, pixel_format):
    ramp = np.tile(np.arange(256), (8, 1))
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, RATE, width=256, height=8, pix_fmt=pixel_format)
        for values in (ramp, ramp // 8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray((values << bits - 8).astype(np.uint16), "gray16le")))
        container.mux(stream.encode())
    bright, dark = (frame.picture for frame in read_all(tmp_path / name))
    assert np.abs(bright.luma() - ramp).max() <= 1 and np.abs(dark.luma() - ramp // 8).max() <= 1
    assert np.abs(bright.rgb()[..., 1] - ramp).max() <= 1
    assert np.abs(bright.yuv()[0] - (16 + ramp * 219 / 255)).max() <= 2


def test_the_face_in_the_real_16_bit_grey_is_found(shared_data, model):
    frames = facetrail.track(shared_data.parent / "cases/videos/gray16_holding_10bit.mkv", model)
    assert [len(frame.faces) for frame in frames] == [1, 1, 1]


def test_joined_recordings_keep_one_size_and_one_clock(tmp_path):
    parts = [
        write_clip(tmp_path / f"{width}.ts", numbered(40, width, height)).read_bytes()
        for width, height in ((64, 48), (128, 96), (48, 96))
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames = read_all(tmp_path / "joined.ts")
    assert np.allclose([frame.time for frame in frames], np.arange(120) / RATE)
    assert {frame.picture.luma().shape for frame in frames} == {(48, 64)}
    assert [number_of(frame.picture) for frame in frames[:80]] == [*range(40)] * 2
    tall = frames[-1].picture.rgb()
    assert not tall[:, :20].any() and not tall[:, 44:].any() and tall[:, 20:44].any()


@pytest.mark.parametrize(("name", "audio"), [("a.mp4", "aac"), ("a.mkv", "pcm_s16le"), ("a.ts", "aac")])
def test_time_lines_up_with_the_sound_when_the_video_starts_late(tmp_path, name, audio):
    path = flash_and_beep(tmp_path / name, audio_codec=audio)
    assert read_all(path)[0].time == pytest.approx(0.6, abs=0.03)
    assert flash_time(path) == pytest.approx(beep_time(path), abs=0.003)


def test_an_uneven_rate_keeps_its_times(tmp_path):
    times = [0, 0.04, 0.05, 1.7, 1.71, 4, 4.2]
    frames = read_all(write_clip(tmp_path / "clip.mkv", numbered(7), times=times))
    assert [frame.time for frame in frames] == pytest.approx(times)


def test_b_frames_in_an_avi_are_evenly_timed(tmp_path):
    still = [np.full((48, 64, 3), 100 + number, np.uint8) for number in range(40)]
    frames = read_all(write_clip(tmp_path / "clip.avi", still, bf="3", preset="veryfast", g="40"))
    assert np.allclose(np.diff([frame.time for frame in frames]), 1 / RATE)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
def test_a_span_is_numbered_and_timed_as_in_the_whole_file(tmp_path, name):
    path = write_clip(tmp_path / name, numbered(120))
    whole = [(frame.index, frame.time, frame.index) for frame in read_all(path)]
    span = read_all(path, whole[87][1], whole[101][1])
    assert [(frame.index, frame.time, number_of(frame.picture)) for frame in span] == whole[87:101]


def test_a_late_start_is_reached_without_decoding_what_is_before_it(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "clip.mp4", numbered(250))
    decoded = []
    monkeypatch.setattr("facetrail.video.decoder.Decoder.duration", lambda _, frame: decoded.append(frame.pts) or 0.04)
    assert [frame.index for frame in read_all(path, 9.8)] == [*range(245, 250)]
    assert 5 <= len(decoded) <= 20


def test_a_span_outside_the_video_is_refused(samples):
    with pytest.raises(FacetrailError, match=r"after the last frame, at 3\.97 s"):
        read_all(samples / "moving.mp4", 5)
    with pytest.raises(FacetrailError, match="before the end"):
        read_all(samples / "moving.mp4", 2, 1)


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "libx264", None),
        ("a.avi", "mpeg4", None),
        ("a.wmv", "wmv2", None),
        ("a.flv", "libx264", None),
        ("a.ts", "libx264", None),
    ],
)
def test_a_truncated_file_gives_its_good_frames_and_says_where_it_ends(tmp_path, name, codec, muxer):
    path = write_clip(tmp_path / name, numbered(60), codec, muxer=muxer, bf="0")
    assert len(read_all(path)) == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 | 1])
    frames = []
    with pytest.raises(DamagedVideo) as raised, Video(path) as video:
        frames.extend(video.frames())
    assert 20 < len(frames) < 35
    assert [number_of(frame.picture) for frame in frames[:-1]] == [*range(len(frames) - 1)]
    assert f"{name}: the file is cut short after frame {len(frames) - 1}, at {frames[-1].time:.2f} s" in str(
        raised.value
    )
    assert len(read_all(path, end=0.4)) >= 9  # a span before the damage is whole


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.mp4", None, "no such file"),
        ("empty.mp4", b"", "is empty"),
        ("notes.txt", b"Session one went well.\n" * 200, "not a video"),
        ("notes.mp4", b"Session one went well.\n", "not a video"),
        ("notes.jpg", b"Session one went well.\n", "not a photo"),
        ("unfinished.mp4", b"\0\0\0\x10ftypisom\0\0\2\0\0\0\0\0mdat" + bytes(999), "index is missing"),
    ],
)
def test_what_is_not_a_video_is_refused_by_name(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(FacetrailError, match=f"{name}: .*{message}"):
        Video(tmp_path / name)


def test_an_input_opens_no_address_and_no_other_file(tmp_path):
    write_clip(tmp_path / "other.ts", numbered(5))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        (tmp_path / "remote.m3u8").write_text(playlist.format(url))
        (tmp_path / "local.m3u8").write_text(playlist.format("other.ts"))
        (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
        PIL.Image.new("RGB", (8, 8)).save(tmp_path / "page1.tga")
        (tmp_path / "page%d.tga").write_text("not a picture")
        for source in (url, *(tmp_path / name for name in ("remote.m3u8", "local.m3u8", "list.mp4", "page%d.tga"))):
            with pytest.raises(FacetrailError):
                Video(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_name_is_only_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("take:1 é.mp4", "100%d.mp4", "-i.mp4"):
        write_clip(tmp_path / name, numbered(2))
        assert len(read_all(name)) == 2


def test_frames_of_8k_are_read_and_larger_ones_refused(tmp_path):
    path = write_clip(tmp_path / "clip.avi", numbered(1), "mjpeg", pix_fmt="yuvj420p")
    data = path.read_bytes().replace(struct.pack("<ii", 64, 48), struct.pack("<ii", 12000, 9000))
    path.write_bytes(data.replace(struct.pack(">HH", 48, 64), struct.pack(">HH", 9000, 12000)))
    with pytest.raises(FacetrailError, match="limit of 67 megapixels"):
        Video(path)
    with av.open(path, "w") as container:
        stream = container.add_stream("rawvideo", RATE, width=8192, height=4320, pix_fmt="gray")
        container.mux(stream.encode(av.VideoFrame(8192, 4320, "gray")))
    assert read_all(path)[0].picture.size == (8192, 4320)


def test_a_stage_cannot_spoil_later_frames(samples):
    picture = read_all(samples / "moving.mp4", end=0.01)[0].picture
    with pytest.raises(ValueError, match="read-only"):
        picture.luma()[:] = 0
    picture.rgb()[:] = 0
    assert picture.rgb().any()


def test_frames_are_freed_without_the_garbage_collector(tmp_path):
    def alive():
        return sum(isinstance(each, av.VideoFrame) for each in gc.get_objects())

    path = stored_as(tmp_path / "clip.mp4", numbered(40), 90, False)
    gc.collect()
    gc.disable()
    try:
        before = alive()
        with Video(path) as video:
            assert sum(frame.picture.luma().size > 0 for frame in video.frames()) == 40
        assert alive() <= before + 1
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    kinds = {"a.mp4": "libx264", "a.mkv": "libx264", "a.ts": "libx264", "a.avi": "mpeg4", "a.wmv": "wmv2"}
    return {
        write_clip(folder / name, numbered(8, 32, 32), codec).read_bytes(): folder / name
        for name, codec in kinds.items()
    }


@settings(derandomize=True, max_examples=200, deadline=None)
@given(data=st.data())
def test_a_mangled_file_is_read_or_refused_clearly(small_files, data):
    content, path = data.draw(st.sampled_from(list(small_files.items())))
    content = bytearray(content)
    near_an_end = st.integers(-min(900, len(content)), 900)
    for place, value in data.draw(st.lists(st.tuples(near_an_end, st.integers(0, 255)), max_size=6)):
        content[place] = value
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    times = []
    try:
        with Video(path) as video:
            for frame in video.frames():
                assert frame.picture.luma().shape == video.size[::-1]
                times.append(frame.time)
    except FacetrailError as error:
        assert str(error).startswith(str(path))
    assert (np.diff(times) > 0).all()
