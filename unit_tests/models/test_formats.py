"""Files that declare their own colour model, depth or curve. Each is written here, from a known linear picture."""

import struct
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from faithfulness_tests.papers.colour_constancy.illuminant import angular_error
from faithfulness_tests.problems import BadInput
from tcc_models.data.labels import read_ground_truth
from unit_tests.models.test_readers import cut, load

COLOUR = np.array([0.5, 0.2, 0.05])
LINEAR = np.broadcast_to(COLOUR, (16, 16, 3))
SRGB = 1.055 * LINEAR ** (1 / 2.4) - 0.055


def whole(values, bits=8):
    return np.rint(values * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def listed(path, **encoding):
    (path.parent / "list.csv").write_text(f"path,r,g,b\n{path.name},1,1,1\n")
    return load(path.parent / "list.csv", **encoding)


def assert_colour(data, frames=4, colour=COLOUR, within=0.004):
    assert data["lengths"] == [frames]
    assert data["pixels"].mean((0, 1, 2)) / 65535 == pytest.approx(colour, abs=within)


@pytest.mark.parametrize(("mode", "named"), [("CMYK", "CMYK"), ("YCbCr", "YCbCr"), ("LAB", "Lab"), ("P", "palette")])
def test_a_tiff_in_another_colour_model_is_refused_by_name(tmp_path, mode, named):
    Image.new(mode, (16, 16)).save(tmp_path / "a.tif")
    with pytest.raises(BadInput, match=f"a.tif is a TIFF in {named}"):
        listed(tmp_path / "a.tif")


def test_a_tiff_that_holds_a_jpeg(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", whole(LINEAR), compression="jpeg")
    assert_colour(listed(tmp_path / "a.tif"), within=0.01)


def test_a_tiff_of_12_bits(tmp_path):
    bits = np.unpackbits(whole(LINEAR, 12).astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)[:, 4:]
    tags = {256: 16, 257: 16, 258: 12, 259: 1, 262: 2, 273: 8 + 2 + 12 * 9 + 4, 277: 3, 278: 16, 279: bits.size // 8}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0\x08\0\0\0\x09\0" + entries + bytes(4) + np.packbits(bits).tobytes())
    assert_colour(listed(tmp_path / "a.tif"), within=2e-4)


def test_a_tiffs_pages_are_frames_and_its_thumbnail_is_not(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(whole(LINEAR[:4, :4], 16), subfiletype=1)
        for brightness in (0.2, 0.4, 1):
            tiff.write(whole(brightness * LINEAR, 16))
    assert listed(tmp_path / "a.tif")["pixels"][:, 0, 0, 0] / 65535 == pytest.approx([0.1, 0.2, 0.5], abs=1e-4)
    (tmp_path / "clip").mkdir()
    (tmp_path / "a.tif").rename(tmp_path / "clip" / "1.tif")
    with pytest.raises(BadInput, match="3 pages"):
        listed(tmp_path / "clip")


SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
HLG = np.where(COLOUR <= 1 / 12, np.sqrt(3 * COLOUR), 0.17883277 * np.log(12 * COLOUR - 0.28466892) + 0.55991073)
POWERED = COLOUR ** (2610 / 16384)
PQ = ((3424 / 4096 + 2413 / 128 * POWERED) / (1 + 2392 / 128 * POWERED)) ** (2523 / 32)


@pytest.mark.parametrize(
    ("chunk", "content", "stored", "said"),
    [
        (b"sRGB", b"\0", SRGB, "sRGB, as declared"),
        (b"gAMA", struct.pack(">I", 45455), LINEAR ** (1 / 2.2), "gamma 2.2, as declared"),
        (b"gAMA", struct.pack(">I", 100000), LINEAR, "linear, as declared"),
        (b"cICP", bytes([9, 18, 0, 1]), HLG + 0 * LINEAR, "HLG, as declared"),
        (b"tEXt", b"a\0b", LINEAR, "linear"),
    ],
)
def test_a_png_by_its_chunks(tmp_path, chunk, content, stored, said):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(chunk, content)
    Image.fromarray(whole(stored)).save(tmp_path / "a.png", pnginfo=chunks)
    if chunk not in (tmp_path / "a.png").read_bytes():
        pytest.skip("this Pillow can't write that chunk")
    assert_colour(data := listed(tmp_path / "a.png"), within=0.006)
    assert f"Read as {said}: a.png." in data["notes"]
    assert_colour(listed(tmp_path / "a.png", transfer="linear"), colour=stored[0, 0])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_an_icc_profile_gives_the_curve(tmp_path, name):
    Image.fromarray(whole(SRGB)).save(tmp_path / name, icc_profile=SRGB_PROFILE, lossless=True)
    assert_colour(listed(tmp_path / name))
    adobe = imagecodecs.cms_profile("adobergb")
    Image.fromarray(whole(LINEAR ** (256 / 563))).save(tmp_path / name, icc_profile=adobe, lossless=True)
    assert_colour(listed(tmp_path / name))


@pytest.mark.parametrize("name", ["a.bmp", "a.webp", "a.ppm", "a.gif", "a.tga"])
def test_any_single_picture_is_a_photo(tmp_path, name):
    Image.fromarray(whole(SRGB)).save(tmp_path / name, lossless=True)
    assert_colour(listed(tmp_path / name))


@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_ppm_is_linear(tmp_path, bits):
    (tmp_path / "a.ppm").write_bytes(b"P6 16 16 %d\n" % (2**bits - 1) + whole(LINEAR, bits).astype(">u2").tobytes())
    assert_colour(listed(tmp_path / "a.ppm"), within=3e-4)


@pytest.mark.parametrize("kind", ["float", "half"])
def test_an_exr_is_linear(tmp_path, kind):
    def write(pixels):
        codec = av.CodecContext.create("exr", "w")
        codec.width, codec.height, codec.pix_fmt, codec.options = 16, 16, "gbrpf32le", {"format": kind}
        frame = av.VideoFrame.from_ndarray(np.array(pixels, np.float32), format="gbrpf32le")
        (tmp_path / "a.exr").write_bytes(b"".join(map(bytes, codec.encode(frame) + codec.encode())))
        return tmp_path / "a.exr"

    assert_colour(listed(write(LINEAR)), within=3e-4)
    assert_colour(listed(write(8 * LINEAR), white_level=8), within=3e-4)
    with pytest.raises(BadInput, match="white_level"):
        listed(tmp_path / "a.exr")


def write_yuv(path, rgb, weights, size=(16, 16), **tags):
    """Limited range, 10 bits and lossless, by the matrix with these weights of red and blue."""
    luma = rgb @ [weights[0], 1 - sum(weights), weights[1]]
    differences = (rgb[2] - luma) / (2 - 2 * weights[1]), (rgb[0] - luma) / (2 - 2 * weights[0])
    levels = [64 + 876 * luma, *(512 + 896 * each for each in differences)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=10, options=tags)
        stream.width, stream.height, stream.pix_fmt = *size, "yuv444p10le"
        for _ in range(2):
            frame = av.VideoFrame(*size, "yuv444p10le")
            for plane, level in zip(frame.planes, levels, strict=True):
                plane.update(np.full(plane.buffer_size // 2, round(level), "<u2"))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("curve", "stored"), [("arib-std-b67", HLG), ("smpte2084", PQ), ("linear", COLOUR)])
def test_a_video_by_the_curve_that_it_declares(tmp_path, curve, stored):
    tags = {"color_trc": curve, "colorspace": "bt2020nc", "color_primaries": "bt2020"}
    data = listed(write_yuv(tmp_path / "a.mkv", stored, (0.2627, 0.0593), **tags))
    assert_colour(data, frames=2, within=0.02)
    assert angular_error(data["grey_world"][0], COLOUR) < 0.3
    assert_colour(listed(tmp_path / "a.mkv", transfer="linear"), frames=2, colour=stored, within=0.006)


def test_an_unknown_curve_is_refused_unless_one_is_set(tmp_path):
    write_yuv(tmp_path / "a.mkv", COLOUR, (0.299, 0.114), color_trc="log100")
    with pytest.raises(BadInput, match=r"curve number 9.*`transfer`"):
        listed(tmp_path / "a.mkv")
    assert_colour(listed(tmp_path / "a.mkv", transfer="linear"), frames=2)


@pytest.mark.parametrize(("size", "weights"), [((1280, 720), (0.2126, 0.0722)), ((720, 576), (0.299, 0.114))])
def test_an_untagged_video_has_the_matrix_of_its_size(tmp_path, size, weights):
    assert (
        angular_error(listed(write_yuv(tmp_path / "a.mkv", SRGB[0, 0], weights, size))["grey_world"][0], COLOUR) < 0.2
    )


def write_ramp(path, codec, times, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, options=options)
        stream.width, stream.height, stream.pix_fmt = 32, 32, "yuv420p"
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 8 * time, np.uint8), format="rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def greys(data):
    return (255 * (1.055 * (data["pixels"].mean((1, 2, 3)) / 65535) ** (1 / 2.4) - 0.055) / 8).round().tolist()


def test_an_avi_with_dropped_frames_is_read_and_a_truncated_one_is_not(tmp_path):
    times = [*range(2, 9), *range(14, 30)]
    assert greys(listed(write_ramp(tmp_path / "a.avi", "ffv1", times))) == times
    (tmp_path / "a.avi").write_bytes((tmp_path / "a.avi").read_bytes()[:-900])
    with pytest.raises(BadInput, match="truncated"):
        listed(tmp_path / "a.avi")
    cut(tmp_path / "a.avi")
    with pytest.raises(BadInput, match=r"a\.avi"):
        listed(tmp_path / "a.avi")


def test_a_video_cut_within_an_open_group_of_pictures(tmp_path):
    whole_video = write_ramp(tmp_path / "whole.mkv", "mpeg2video", range(30), g="9", bf="2", sc_threshold="1000000000")
    with av.open(str(whole_video)) as source, av.open(str(tmp_path / "a.mkv"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        start = [number for number, packet in enumerate(packets) if packet.is_keyframe][1]
        assert packets[start + 1].pts < packets[start].pts
        for packet in packets[start:]:
            packet.stream = stream
            target.mux(packet)
    assert np.array_equal(listed(tmp_path / "a.mkv")["pixels"], listed(whole_video)["pixels"][9:])


@pytest.mark.parametrize(
    "text",
    [
        "[0.5, 0.75, 0.25]\n12,34,56\n",
        "[[0.5  0.75 0.25]]\n1 2 3\n",
        "(0.5,0.75,0.25)",
        "b,g,r\n0.25,0.75,0.5\n",
        "# BGR\n0.25 0.75 0.5\n",
        "Mean_G;Mean_R;Mean_B\n0,75;0,5;0,25\n",
        "Shot at 10:30:00\nRed\tGreen\tBlue\n.5\t.75\t.25\n",
    ],
)
def test_a_ground_truth_in_brackets_or_under_a_header(tmp_path, text):
    (tmp_path / "groundtruth.txt").write_text(text)
    assert read_ground_truth(tmp_path / "groundtruth.txt").tolist() == [0.5, 0.75, 0.25]


@pytest.mark.parametrize("first", ["r=0.5, g=0.75, b=0.25", "light: 0.5,0.75,0.25", "array([0.5, 0.75, 0.25])"])
def test_a_line_of_words_and_numbers_is_not_skipped(tmp_path, first):
    (tmp_path / "groundtruth.txt").write_text(f"{first}\n12,34,56\n")
    with pytest.raises(BadInput, match="line 1 mixes"):
        read_ground_truth(tmp_path / "groundtruth.txt")


@pytest.mark.parametrize("name", ["white", "black"])
def test_a_level_that_clips_nearly_everything_is_named(tmp_path, name):
    frames = np.random.default_rng(0).integers(16384, size=(4, 2, 32, 32, 3), dtype=np.uint16)
    np.savez(tmp_path / "a.npz", frames=frames, illuminants=np.ones((4, 3)))
    with pytest.raises(BadInput, match=f"clips 9.% .* `{name}_level`"):
        load(tmp_path / "a.npz", **{f"{name}_level": 255 if name == "white" else 16000})
    assert load(tmp_path / "a.npz", black_level=2048, white_level=12000)["lengths"] == [2] * 4
