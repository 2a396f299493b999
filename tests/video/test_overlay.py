import csv
from dataclasses import replace

import av
import numpy as np
import PIL.Image
import pytest

from facetrail.errors import FacetrailError
from facetrail.model.face import Face
from facetrail.model.scheme import Scheme
from facetrail.video.drawing import draw_faces
from facetrail.video.overlay import OverlayWriter
from facetrail.video.reader import Video
from tests.video.clips import beep_time, flash_and_beep, flash_time, number_of, numbered, read_all, write_clip

KITE = Scheme("kite", ("top", "right", "tail", "left"), curves={"outline": (0, 1, 2, 3, 0)})
FACE = Face(np.array([[240.0, 40], [460, 150], [240, 340], [20, 150]]), 1.0, np.array([1, 0.1, 1, 1]))


def overlay(source, path, faces=(), start=None, end=None, **options):
    with Video(source) as video, OverlayWriter(path, video, KITE, **options) as writer:
        for frame in video.frames(start, end):
            writer.write(replace(frame, faces=list(faces)))
    return path


def test_every_real_format_keeps_its_frames_timing_and_sound(shared_data, tmp_path, monkeypatch):
    monkeypatch.setattr("facetrail.video.overlay.X264", {"preset": "ultrafast", "crf": "40"})
    with (shared_data / "formats" / "index.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if int(row["frames"]) > 1]
    assert len(rows) > 20
    for row in rows:
        times = []
        with (
            Video(shared_data / "formats" / row["file"]) as video,
            OverlayWriter(tmp_path / "o", video, KITE) as writer,
        ):
            for frame in video.frames():
                times.append(frame.time)
                writer.write(frame)
        with av.open(tmp_path / "o") as result:
            stream = result.streams.video[0]
            assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
            assert (stream.codec_context.width, stream.codec_context.height) == tuple(
                side + side % 2 for side in video.size
            )
            assert [sound.codec_context.name for sound in result.streams.audio] == ["aac"] * (
                "audio" in row["peculiarity"]
            )
            shown = [float(p.pts * p.time_base) for p in result.demux(stream) if p.size and not p.is_discard]
        assert len(shown) == int(row["frames"]), row["file"]
        assert shown == pytest.approx(times, abs=0.001), row["file"]


@pytest.mark.parametrize(
    ("name", "video", "audio", "starts"),
    [
        ("a.mp4", "libx264", "aac", (0.6, 0)),
        ("a.mp4", "libx264", "aac", (0, 0.7)),
        ("a.mov", "libx264", "pcm_s16le", (0.6, 0)),
        ("a.ts", "libx264", "aac", (0.6, 0)),
        ("a.webm", "libvpx", "libopus", (0, 0.7)),
        ("a.mkv", "libx264", "mp2", (1, 1)),
    ],
)
@pytest.mark.parametrize("span", [(None, None), (1.5, 2.5)])
def test_the_flash_and_the_beep_stay_together(tmp_path, name, video, audio, starts, span):
    source = flash_and_beep(tmp_path / name, video, audio, *starts)
    span = tuple(time and time - min(starts) for time in span)
    result = overlay(source, tmp_path / "overlay.mp4", (), *span)
    assert flash_time(result) - beep_time(result) == pytest.approx(flash_time(source) - beep_time(source), abs=0.004)
    assert flash_time(result) == pytest.approx(flash_time(source) - (span[0] or 0), abs=0.004)
    assert Video(result).duration == pytest.approx(1 if span[0] else 3 - min(starts), abs=0.08)


@pytest.mark.parametrize(("jump", "second_flash"), [(8, 10), (3000, 3002), (30_000, 5)])
@pytest.mark.parametrize("audio", ["aac", "mp2"])
def test_a_pause_is_kept_and_a_broken_clock_is_closed_up(tmp_path, audio, jump, second_flash):
    parts = [
        flash_and_beep(tmp_path / f"{offset}.ts", "libx264", audio, 0, muxer={"output_ts_offset": str(offset)})
        for offset in (1, 1 + jump)
    ]
    (source := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    result = overlay(source, tmp_path / "overlay.mp4")
    assert [frame.time for frame in read_all(result)] == pytest.approx([f.time for f in read_all(source)], abs=1e-4)
    assert flash_time(result, after=3) == pytest.approx(second_flash, abs=0.03)
    assert beep_time(result, after=3) == pytest.approx(second_flash, abs=0.06)
    assert result.stat().st_size < 150_000


def test_the_overlay_shows_what_is_drawn_on_the_picture(samples, tmp_path):
    result = overlay(samples / "moving.mp4", tmp_path / "overlay.mp4", [FACE], end=0.3)
    plain = read_all(samples / "moving.mp4", end=0.3)[-1].picture.rgb()
    draw_faces(expected := plain.copy(), [FACE], KITE)
    shown, marked = read_all(result)[-1].picture.rgb().astype(int), (expected != plain).any(axis=2)
    assert np.abs(shown - expected)[marked].mean() < 0.35 * np.abs(shown - plain)[marked].mean()
    assert np.abs(shown - plain)[~marked].mean() < 3
    assert result.read_bytes().index(b"moov") < result.read_bytes().index(b"mdat")


def test_a_sideways_video_is_stored_upright(tmp_path):
    stored = [np.rot90(picture, -1) for picture in numbered(6)]
    source = write_clip(tmp_path / "a.mp4", stored, prepare=lambda stream: stream.set_display_rotation(90))
    frames = read_all(overlay(source, tmp_path / "overlay.mp4"))
    assert [number_of(frame.picture) for frame in frames] == [*range(6)]
    assert (frames[0].picture.decoded.width, frames[0].picture.decoded.rotation) == (64, 0)


def test_an_odd_size_is_padded_not_scaled(tmp_path):
    picture = np.zeros((33, 45, 3), np.uint8)
    picture[20, 40] = 255
    source = write_clip(tmp_path / "a.mkv", [picture], "ffv1")
    luma = read_all(overlay(source, tmp_path / "overlay.mp4"))[0].picture.luma()
    assert luma.shape == (34, 46) and np.unravel_index(luma.argmax(), luma.shape) == (20, 40)


def test_hdr_keeps_the_tags_that_players_need(tmp_path):
    def prepare(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries, stream.codec_context.colorspace = 18, 9, 9

    source = write_clip(tmp_path / "a.mp4", numbered(2), pix_fmt="yuv420p10le", prepare=prepare)
    decoded = read_all(overlay(source, tmp_path / "overlay.mp4"))[0].picture.decoded
    assert (decoded.color_trc, decoded.color_primaries, decoded.colorspace) == (18, 9, 9)


def test_a_hidden_picture_owes_nothing_to_the_source_but_size_and_timing(tmp_path):
    def secret(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "Patient 7"

    one = write_clip(tmp_path / "one.mp4", numbered(10), prepare=secret, sound=("aac", 0, np.ones(19_200) / 2))
    other = write_clip(tmp_path / "other.mp4", [np.zeros((48, 64, 3), np.uint8)] * 10)
    for faces in ([], [replace(FACE, points=FACE.points / 8)]):
        hidden = [overlay(each, each.with_suffix(".hidden"), faces, hide_picture=True) for each in (one, other)]
        assert hidden[0].read_bytes() == hidden[1].read_bytes()
        assert (np.ptp(read_all(hidden[0])[5].picture.luma()) > 50) == bool(faces)


@pytest.mark.parametrize("hide", [False, True])
def test_a_photo_gives_a_png_without_its_metadata(samples, tmp_path, hide):
    exif = PIL.Image.Exif()
    exif[0x010E] = "Patient 7"
    PIL.Image.open(samples / "portrait.jpg").save(tmp_path / "a.jpg", exif=exif)
    result = overlay(tmp_path / "a.jpg", tmp_path / "partial", [FACE], hide_picture=hide)
    image = PIL.Image.open(result)
    assert (image.format, image.size, image.getpixel((240, 340))) == ("PNG", (512, 512), (255, 255, 255))
    assert (np.ptp(np.asarray(image)[400:]) == 0) == hide
    assert b"Patient" not in result.read_bytes()


def test_a_failure_to_write_is_one_clear_error(samples, tmp_path):
    with pytest.raises(FacetrailError, match=r"moving\.mp4: its overlay cannot be written in .*gone"):
        overlay(samples / "moving.mp4", tmp_path / "gone" / "overlay.mp4", end=0.2)
