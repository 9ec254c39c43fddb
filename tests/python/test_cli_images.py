"""Images, as an Identity model receives them, against Pillow."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import edgewise as ew
from exit_codes import INPUT
from models import Graph

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NORMALIZE = ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]
ANY_SIZE = (np.uint8, ("height", "width", 3))


def noise(width=53, height=38, channels=3):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


def saved(image, path, **options):
    image.save(path, **options)
    return path


def resized(image, width, height):
    return image.resize((width, height), Image.Resampling.BILINEAR)


def center_crop(image, width, height):
    """As torchvision rounds it."""
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def nchw(image):
    return np.float32(image).transpose(2, 0, 1)[None] / 255


def png_bytes(width, height, depth, colour_type, scanlines, interlace=0):
    """For the kinds of PNG that Pillow does not write."""

    def chunk(kind, data):
        crc = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", crc)

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + line.tobytes() for line in scanlines))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


@pytest.fixture
def model(tmp_path):
    def model(input_type):
        g = Graph(x=input_type)
        return g.save(tmp_path / "identity.onnx", g("Identity", "x"))

    return model


@pytest.fixture
def see(cli, tmp_path):
    """Returns the tensor that an image becomes."""

    def see(model, png, *flags):
        output = ["--output-dir", tmp_path, "--output-format", "npy"]
        cli("run", model, "--input", png, *output, *flags)
        [file] = (tmp_path / "Result_0").iterdir()
        return np.load(file)

    return see


@pytest.fixture
def png(tmp_path):
    return saved(noise(), tmp_path / "image.png")


def assert_pixels(actual, expected, tolerance=0):
    np.testing.assert_allclose(np.int32(actual), np.int32(expected), atol=tolerance, strict=True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_png(see, model, tmp_path, mode):
    image = noise(channels=4).convert("RGBA" if "A" in mode else "RGB").convert(mode)
    options = {"transparency": 3} if mode == "P" else {}
    file = saved(image, tmp_path / "image.PNG", **options)
    assert_pixels(see(model(ANY_SIZE), file), image.convert("RGB"))


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (6, 4)])
def test_16_bit_png(see, model, tmp_path, colour_type, channels):
    pixels = np.random.default_rng(0).integers(0, 65536, (5, 7, channels)).astype(">u2")
    file = tmp_path / "image.png"
    file.write_bytes(png_bytes(7, 5, 16, colour_type, pixels))
    assert_pixels(see(model(ANY_SIZE), file), np.broadcast_to(pixels[..., :3] >> 8, (5, 7, 3)))


def test_interlaced_png(see, model, tmp_path):
    pixels = np.asarray(noise())
    adam7 = ["0808", "0848", "4804", "0424", "2402", "0212", "1201"]  # Start and step in y and x.
    passes = [pixels[y::dy, x::dx] for y, dy, x, dx in (map(int, digits) for digits in adam7)]
    file = tmp_path / "image.png"
    file.write_bytes(png_bytes(53, 38, 8, 2, [row for rows in passes for row in rows], interlace=1))
    assert_pixels(see(model(ANY_SIZE), file), pixels)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg_under_any_extension(see, model, tmp_path, mode, progressive):
    image = Image.frombytes(mode, (53, 38), noise(channels=4).tobytes())
    file = saved(image, tmp_path / "image.png", format="JPEG", progressive=progressive)
    assert_pixels(see(model(ANY_SIZE), file), Image.open(file).convert("RGB"), tolerance=2)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("name", "endian"), [("a.JPG", "<"), ("a.jpg", ">"), ("a.png", ">")])
def test_exif_orientation(see, model, tmp_path, name, endian, orientation):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "Camera maker", 0x0112: orientation})
    file = saved(noise(), tmp_path / name, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(file))
    assert_pixels(see(model(ANY_SIZE), file), expected, tolerance=2)


def test_padding_in_a_jpeg_is_harmless(see, model, tmp_path):
    file = saved(noise(), tmp_path / "image.jpg")
    expected = see(model(ANY_SIZE), file)
    data = file.read_bytes().replace(b"\xff\xdb", bytes(20) + b"\xff\xdb", 1)
    file.write_bytes(data[:-2] + bytes(4) + data[-2:] + b"a phone's trailer")
    assert_pixels(see(model(ANY_SIZE), file), expected)


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {}), ("a.jpg", {"progressive": True}), ("a.png", {})]
)
def test_a_damaged_image_is_refused(cli, model, tmp_path, name, options):
    file = saved(noise(200, 200), tmp_path / name, **options)
    data = file.read_bytes()
    half = len(data) // 2
    for damaged in (data[:20], data[:half], data[:-20], data[:half] + data[-12:]):
        file.write_bytes(damaged)
        message = cli("run", model(ANY_SIZE), "--input", file, code=INPUT).stderr
        assert name in message
        assert "truncated" in message


def test_a_huge_image_is_refused(cli, model, tmp_path):
    file = tmp_path / "huge.png"
    file.write_bytes(png_bytes(100_000, 100_000, 8, 2, []))
    assert "too large" in cli("run", model(ANY_SIZE), "--input", file, code=INPUT).stderr


@pytest.mark.parametrize("size", [(53, 38), (16, 16), (1, 1), (200, 9), (54, 111)])
def test_resize_matches_pillow(see, model, png, size):
    actual = see(model(ANY_SIZE), png, "--resize", "{}x{}".format(*size))
    # Pillow sometimes scales the height first, which rounds differently.
    assert_pixels(actual, resized(noise(), *size), tolerance=1)


@pytest.mark.parametrize(
    ("size", "scaled"), [((640, 480), (341, 256)), ((333, 500), (256, 384)), ((98, 74), (339, 256))]
)
def test_the_imagenet_recipe(see, model, tmp_path, size, scaled):
    file = saved(noise(*size), tmp_path / "image.png")
    actual = see(model((1, 3, 224, 224)), file, "--resize", "256", "--crop", "224", *NORMALIZE)
    pixels = nchw(center_crop(resized(noise(*size), *scaled), 224, 224))
    expected = (pixels - MEAN[:, None, None]) / STD[:, None, None]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("batch", [(), (1,), ("n",)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)], ids=["hwc", "chw"])
def test_the_layout_follows_the_input(see, model, png, batch, mode, axes):
    expected = np.atleast_3d(np.float32(resized(noise().convert(mode), 12, 8))).transpose(axes)
    actual = see(model(batch + expected.shape), png)
    assert actual.shape == (1,) * len(batch) + expected.shape
    np.testing.assert_allclose(actual.reshape(expected.shape), expected / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("size", "flags", "expected"),
    [
        (("h", "w"), "--resize 19", resized(noise(), 26, 19)),
        (("h", "w"), "--resize 19 --crop 9x8", center_crop(resized(noise(), 26, 19), 9, 8)),
        ((19, "w"), "", resized(noise(), 26, 19)),
        ((8, 9), "--resize 19", center_crop(resized(noise(), 26, 19), 9, 8)),
        ((8, 9), "--crop 9x8", center_crop(noise(), 9, 8)),
    ],
)
def test_sizes_that_are_left_open(see, model, png, size, flags, expected):
    assert_pixels(see(model((np.uint8, (*size, 3))), png, *flags.split()), expected)


def test_flags_override_stored_settings_one_by_one(cli, see, model, tmp_path, png):
    container = tmp_path / "model.ewm"
    stored = ["--resize", "19", "--channel-order", "bgr", *NORMALIZE]
    cli("compile", model((1, 3, 16, 16)), "-o", container, *stored)
    mean, std = MEAN[:, None, None], STD[:, None, None]

    bgr = nchw(center_crop(resized(noise(), 26, 19), 16, 16))[:, ::-1]
    np.testing.assert_allclose(see(container, png), (bgr - mean) / std, atol=1e-6)
    bgr = nchw(resized(noise(), 16, 16))[:, ::-1]
    actual = see(container, png, "--resize", "16x16", "--mean", "-0.5")
    np.testing.assert_allclose(actual, (bgr + 0.5) / std, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "white", "mean", "std"),
    [
        ("--mean 127.5 --std 128", 255, 127.5, 128),
        ("--mean 104", 255, 104, 1),
        ("--std 255", 255, 0, 255),
        ("--pixel-range 255", 255, 0, 1),
        ("--mean 1 --std 2", 1, 1, 2),
        ("--mean 2 --pixel-range 1", 1, 2, 1),
    ],
)
def test_the_range_of_the_pixels(see, model, png, flags, white, mean, std):
    actual = see(model((1, 3, 38, 53)), png, *flags.split())
    np.testing.assert_allclose(actual, (nchw(noise()) * white - mean) / std, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "flags", "frame", "scaled", "corner", "fill"),
    [
        ((32, 32), "center", (32, 32), (32, 23), (0, 4), 114),
        ((76, 201), "center --letterbox-fill 0", (201, 76), (106, 76), (47, 0), 0),
        ((32, 32), "top-left", (32, 32), (32, 23), (0, 0), 114),
        (("h", "w"), "center --resize 32", (32, 32), (32, 23), (0, 4), 114),
        (("h", "w"), "center --resize 40x19", (40, 19), (26, 19), (7, 0), 114),
        ((32, 32), "off", (32, 32), (32, 32), (0, 0), 114),
    ],
)
def test_letterbox(see, model, png, size, flags, frame, scaled, corner, fill):
    expected = Image.new("RGB", frame, (fill,) * 3)
    expected.paste(resized(noise(), *scaled), corner)
    actual = see(model((np.uint8, (*size, 3))), png, "--letterbox", *flags.split())
    assert_pixels(actual, expected, tolerance=1)


def test_python_and_the_command_share_stored_settings(see, model, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(noise(), tmp_path / "turned.png", exif=exif)
    settings = {"letterbox": "center", "letterbox_fill": 0, "pixel_range": 255, "std": [2.0]}
    settings["channel_order"] = "bgr"
    ew.compile(model((1, 3, 16, 16)), tmp_path / "model.ewm", **settings)
    expected = see(tmp_path / "model.ewm", file)
    assert expected.max() > 50
    assert not expected[..., 0].any()

    session = ew.Session(tmp_path / "model.ewm")
    assert session.image_settings == settings
    [actual] = session.run({"x": Image.open(file)}).values()
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(session.preprocess(np.rot90(noise(), -1)), expected)
    np.testing.assert_array_equal(session.preprocess(Image.open(file), "x", std=1), 2 * expected)
    grey = noise().convert("L")
    np.testing.assert_array_equal(session.preprocess(np.asarray(grey)), session.preprocess(grey))


def test_python_refuses_what_it_cannot_preprocess(model):
    session = ew.Session(model((1, 3, 8, 8)))
    with pytest.raises(ew.InputError, match="no image settings"):
        session.run({"x": noise()})
    for image, options, cause in [
        (np.zeros((8, 8, 3)), {}, "not float64"),
        (np.zeros((3, 8, 8), np.uint8), {}, r"not uint8\[3,8,8\]"),
        (Image.new("I;16", (8, 8)), {}, "8 bits"),
        (noise(), {"input": "y"}, "no input 'y'"),
        (noise(), {"pixel_range": 2}, "1 or 255"),
        (noise(), {"letterbox_fill": 256}, "0 to 255"),
    ]:
        with pytest.raises(ew.InputError, match=cause):
            session.preprocess(image, mean=0, **options)


def test_a_new_container_keeps_the_settings_that_are_not_replaced(tmp_path):
    g = Graph(x=(1, 3, 8, 8))
    conv = g("Conv", "x", np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32))
    ew.compile(g.save(tmp_path / "a.onnx", conv), tmp_path / "a.ewm", crop=8, mean=128, std=64)
    images = ({"x": noise(20 + i, 30 - i)} for i in range(8))
    report = ew.quantize(tmp_path / "a.ewm", tmp_path / "b.ewm", images, letterbox="center")
    assert -2 <= report["inputs"][0]["min"] < -0.5
    ew.compile(tmp_path / "b.ewm", tmp_path / "c.ewm", std=32)
    expected = {"letterbox": "center", "mean": [128], "std": [32]}
    assert ew.Session(tmp_path / "c.ewm").image_settings == expected


def test_notices_about_settings(cli, model, png):
    command = ["run", model((1, 3, 8, 8)), "--input", png]
    assert "0..1" in cli(*command).stderr
    assert cli(*command, *NORMALIZE).stderr == ""


@pytest.mark.parametrize(
    ("input_type", "flags", "cause"),
    [
        ((1, 10), "", "float32[1,10]"),
        ((2, 3, 8, 8), "", "float32[2,3,8,8]"),
        ((1, 4, 8, 8), "", "float32[1,4,8,8]"),
        ((np.int64, (1, 3, 8, 8)), "", "int64[1,3,8,8]"),
        ((1, 3, 8, 8), "--crop 9", "the crop is 9x9, but the model takes 8x8"),
        ((1, 3, 8, 8), "--resize 7", "larger --resize"),
        ((1, 3, 8, 8), "--letterbox center --resize 9", "the letterbox is 9x9"),
        ((1, 3, 8, 8), "--letterbox center --crop 8", "takes no crop"),
        ((1, 1, 8, 8), "--mean 0,0,0", "3 values"),
        (ANY_SIZE, "--std 2", "uint8"),
        (ANY_SIZE, "--resize 100000", "too large"),
    ],
)
def test_an_image_that_cannot_fill_the_input(cli, model, png, input_type, flags, cause):
    assert cause in cli("run", model(input_type), "--input", png, *flags.split(), code=INPUT).stderr
