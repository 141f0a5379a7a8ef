"""Decoding JPEG, PNG and WebP, against Pillow."""

import io
import random
import struct
import subprocess

import numpy as np
import pytest
from image_files import picture, png_chunk, png_file, saved
from PIL import Image, ImageOps

FORMATS = ["JPEG", "PNG", "WEBP"]
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


@pytest.fixture
def decode(drivers, tmp_path):
    """For each file its pixels, or the words that refuse it."""

    def run(*files):
        paths = [tmp_path / str(i) for i in range(len(files))]
        for path, contents in zip(paths, files, strict=True):
            path.write_bytes(contents)
        done = subprocess.run([drivers / "decode", *paths], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return [
            line[2:]
            if line.startswith("! ")
            else np.fromfile(f"{path}.rgb", np.uint8).reshape(*map(int, line.split()[::-1]), 3)
            for path, line in zip(paths, done.stdout.splitlines(), strict=True)
        ]

    return run


def pillow(contents):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    if image.mode == "I;16":  # which Pillow would clip, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return np.asarray(white)


def check_like_pillow(decode, files):
    for (name, contents), ours in zip(files.items(), decode(*files.values()), strict=True):
        assert not isinstance(ours, str), (name, ours)
        np.testing.assert_array_equal(ours, pillow(contents), err_msg=str(name), strict=True)


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F] = "A maker, whose entry comes first"
    tags[0x112] = orientation
    return tags.tobytes()


def lines(array):
    return [row.tobytes() for row in array]


@pytest.mark.parametrize("kind", FORMATS)
def test_every_orientation_is_turned_upright(decode, kind):
    files = {
        (orientation, endian): saved(picture(), kind, exif=exif(orientation, endian))
        for orientation in range(10)
        for endian in "<>"
    }
    assert len({pillow(contents).tobytes() for contents in files.values()}) == 8
    check_like_pillow(decode, files)


def test_kinds_of_jpeg(decode):
    plain, inks = saved(picture(), "JPEG"), saved(picture(mode="CMYK"), "JPEG")
    transform = inks.index(b"Adobe") + 11
    scan = plain.index(b"\xff\xda")
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x/>"
    turned = saved(picture(), "JPEG", exif=exif(6))
    files = {f"sampling {s}": saved(picture(), "JPEG", subsampling=s) for s in range(3)} | {
        "progressive": saved(picture(), "JPEG", progressive=True),
        "restarts": saved(picture(), "JPEG", restart_marker_rows=1),
        "grey": saved(picture(mode="L"), "JPEG"),
        "RGB": saved(picture(), "JPEG", keep_rgb=True),
        "CMYK": inks,
        "YCCK": inks[:transform] + b"\2" + inks[transform + 1 :],
        "one pixel": saved(picture(size=(1, 1)), "JPEG"),
        "with a gain map": saved(picture(), "MPO", save_all=True, append_images=[picture(1)]),
        "with a video after it": plain + b"\0\0\0\x18ftypmp42" * 50,
        "stray bytes": plain[:scan] + b"\0\0" + plain[scan:],
        "odd scan parameters": plain[: scan + 12] + b"\0" + plain[scan + 13 :],
        "XMP first": b"\xff\xd8\xff\xe1" + struct.pack(">H", len(xmp) + 2) + xmp + turned[2:],
    }
    check_like_pillow(decode, files)


def test_kinds_of_png(decode):
    size, rgb = (70, 45), np.asarray(picture())
    deep = np.random.default_rng(0).integers(0, 1 << 16, (45, 70, 4))
    passes = [line for x, y, dx, dy in ADAM7 for line in lines(rgb[y::dy, x::dx])]
    files = {mode: saved(picture(mode=mode)) for mode in ["L", "LA", "RGB", "RGBA"]} | {
        "1-bit": saved(picture().convert("1")),
        "palette": saved(picture().quantize(200)),
        "small palette": saved(picture().quantize(4), bits=2),
        "palette with alpha": saved(picture(mode="RGBA").quantize(50)),
        "colour key": saved(picture(), transparency=picture().getpixel((3, 3))),
        "grey key": saved(picture(mode="L"), transparency=128),
        "interlaced": png_file(size, 8, 2, passes, interlaced=True),
        "late EXIF": png_file(size, 8, 2, lines(rgb), after=png_chunk(b"eXIf", exif(8)[6:])),
        "gamma": png_file(size, 8, 2, lines(rgb), before=png_chunk(b"gAMA", b"\0\1\0\0")),
        "bad profile": saved(picture(), icc_profile=b"not a profile"),
        "animated": saved(picture(), save_all=True, append_images=[picture(1)]),
    }
    for colours, channels in {0: 1, 4: 2, 2: 3, 6: 4}.items():
        rows = lines(deep[..., :channels].astype(">u2"))
        files[f"16-bit {channels}"] = png_file(size, 16, colours, rows)
    check_like_pillow(decode, files)


def test_kinds_of_webp(decode):
    files = {
        (mode, lossless): saved(picture(mode=mode), "WEBP", lossless=lossless)
        for mode in ["RGB", "RGBA"]
        for lossless in [False, True]
    }
    check_like_pillow(decode, files | {"odd": saved(picture(), "WEBP", icc_profile=b"odd")})


def test_other_formats_are_named(decode):
    files = {kind: saved(picture(), kind) for kind in ["GIF", "AVIF", "BMP", "TIFF", "ICO", "PDF"]}
    files |= {
        "JPEG 2000": saved(picture(), "JPEG2000"),
        "HEIC": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
        "SVG": b'<svg xmlns="http://www.w3.org/2000/svg"/>',
        "animated WebP": saved(picture(), "WEBP", save_all=True, append_images=[picture(1)]),
        "not a JPEG, PNG or WebP": b"Hello",
        "empty": b"",
    }
    for name, refusal in zip(files, decode(*files.values()), strict=True):
        assert name in refusal


def test_the_pixel_limit_is_checked_before_decoding(decode):
    jpeg, webp = saved(picture(), "JPEG"), saved(picture(), "WEBP")
    frame = jpeg.index(b"\xff\xc0") + 5
    refusals = decode(
        png_file((8193, 8192), 8, 2, []),
        jpeg[:frame] + struct.pack(">HH", 8192, 8193) + jpeg[frame + 4 :],
        webp[:26] + struct.pack("<HH", 8193, 8192) + webp[30:],
        png_file((2**31 - 1, 2**31 - 1), 1, 0, []),
    )
    assert refusals[:3] == ["it has 8193 x 8192 pixels; the limit is 67108864 in all"] * 3
    assert "the limit is 67108864" in refusals[3]


def test_a_thin_image_is_refused_before_decoding(decode):
    assert decode(png_file((1 << 22, 1), 16, 6, [])) == [
        "an image of 4194304 x 1 pixels is too thin"
    ]


@pytest.mark.parametrize("segment", [b"\0\2", b"\0\x0cII*\0\x08\0\0\0\xff\xff"])
def test_endless_exif_segments_are_cheap(drivers, tmp_path, segment):
    """Empty ones, and ones that claim 65,535 entries. The shell caps the processor time."""
    plain, path = saved(picture(), "JPEG"), tmp_path / "many"
    path.write_bytes(plain[:2] + (b"\xff\xe1" + segment) * 1_000_000 + plain[2:])
    subprocess.run(["sh", "-c", 'ulimit -t 15; "$@"', "sh", drivers / "decode", path], check=True)
    np.testing.assert_array_equal(np.fromfile(f"{path}.rgb", np.uint8), pillow(plain).ravel())


def test_a_jpeg_of_endless_scans_is_refused(decode):
    whole = saved(picture(), "JPEG", progressive=True)
    first = whole.index(b"\xff\xda")
    scan = bytearray(whole[first : whole.index(b"\xff\xc4", first)])
    scan[13] = 0  # all of each coefficient's bits, so that the scan may be repeated
    [refusal] = decode(whole[:first] + bytes(scan) * 200 + b"\xff\xd9")
    assert refusal == "the JPEG file has more than 100 scans"


@pytest.mark.parametrize("kind", FORMATS)
def test_truncated_and_damaged_files(decode, kind):
    whole = saved(picture(), kind, progressive=True)
    for refusal in decode(*(whole[:length] for length in range(12, len(whole) - 4, 37))):
        assert refusal.endswith("file is cut short")

    rng = random.Random(kind)
    whole = saved(picture(), kind, exif=exif(6))
    changed = [bytearray(whole) for _ in range(200)]
    for contents in changed:
        contents[rng.randrange(12, len(whole))] = rng.choice([0, 255, rng.randrange(256)])
    refusals = [result for result in decode(*changed) if isinstance(result, str)]
    assert any("file is damaged" in refusal for refusal in refusals)
