import io
import struct
import zlib

import numpy as np
import PIL.Image
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail.errors import FacetrailError
from facetrail.video.photo import read_photo
from facetrail.video.reader import Video
from tests.video.clips import read_all

UPRIGHT = np.zeros((48, 64, 3), np.uint8)
UPRIGHT[:16, :32] = 255
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_exif_orientation_comes_out_upright(tmp_path, suffix, mode):
    for orientation, stored in STORED.items():
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        PIL.Image.fromarray(stored).convert(mode).save(path := tmp_path / f"photo{suffix}", exif=exif)
        assert np.abs(read_photo(path).astype(int) - UPRIGHT).mean() < 2
        assert np.abs(read_photo(path, grey=True).astype(int) - UPRIGHT[..., 0]).mean() < 2


@pytest.mark.parametrize("name", ["photo.HEIC", "misnamed.jpg"])
def test_a_heic_photo_in_tiles_comes_out_whole_and_upright(tmp_path, name):
    for orientation in (1, 6, 7):
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        stored = STORED[orientation].repeat(4, axis=0).repeat(4, axis=1)
        heif = pillow_heif.from_pillow(PIL.Image.fromarray(stored))
        heif.save(tmp_path / name, exif=exif.tobytes(), tile_size=64, enc_params={"preset": "ultrafast"})
        assert b"grid" in (tmp_path / name).read_bytes()
        (frame,) = read_all(tmp_path / name)
        assert np.abs(frame.picture.rgb()[::4, ::4].astype(int) - UPRIGHT).mean() < 2
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
    with pytest.raises(FacetrailError, match=name):
        read_photo(tmp_path / name)


def test_a_photo_is_a_video_of_one_frame(samples):
    (frame,) = read_all(samples / "portrait.jpg")
    assert Video(samples / "portrait.jpg").is_photo
    assert (frame.index, frame.time, frame.picture.size, frame.picture.luma().shape) == (0, 0, (512, 512), (512, 512))


def test_an_animated_png_is_a_video(tmp_path):
    first, *others = (PIL.Image.new("RGB", (32, 32), (value,) * 3) for value in (0, 100, 200))
    first.save(tmp_path / "a.png", save_all=True, append_images=others, duration=50)
    assert [frame.time for frame in read_all(tmp_path / "a.png")] == pytest.approx([0, 0.05, 0.1])


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_grey_is_scaled_not_clipped(tmp_path, bits):
    ramp = np.arange(256)[None]
    PIL.Image.fromarray((ramp * (2**bits - 1) // 255).astype(np.uint16)).save(tmp_path / "deep.png")
    assert (read_photo(tmp_path / "deep.png", grey=True) == ramp).all()


def test_what_is_transparent_is_white(tmp_path):
    PIL.Image.new("RGBA", (4, 4), (9, 99, 9, 0)).save(tmp_path / "clear.png")
    assert (read_photo(tmp_path / "clear.png") == 255).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_photo_is_refused_from_its_header(tmp_path, side):
    PIL.Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(FacetrailError, match=r"huge\.png: .*limit of 134 megapixels"):
        read_photo(path)


def test_a_truncated_photo_is_refused(tmp_path, samples):
    (tmp_path / "cut.jpg").write_bytes((samples / "portrait.jpg").read_bytes()[:30_000])
    with pytest.raises(FacetrailError, match=r"cut\.jpg: the photo is damaged"):
        read_photo(tmp_path / "cut.jpg")


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    kind=st.sampled_from(["JPEG", "PNG", "BMP", "TIFF", "WEBP"]),
    changes=st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=4),
)
def test_a_mangled_photo_is_read_or_refused_clearly(tmp_path_factory, kind, changes):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(UPRIGHT).save(file := io.BytesIO(), kind, exif=exif)
    content = bytearray(file.getvalue())
    for place, value in changes:
        content[place % len(content)] = value
    (path := tmp_path_factory.getbasetemp() / "mangled.jpg").write_bytes(content)
    try:
        image = read_photo(path)
    except FacetrailError as error:
        assert changes and str(error).startswith(str(path))
    else:
        assert image.dtype == np.uint8 and image.shape[2:] == (3,)
