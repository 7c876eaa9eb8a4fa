import io
import struct
import zlib

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from faithfulness_tests.papers.colour_constancy.illuminant import angular_error
from faithfulness_tests.problems import BadInput
from tcc_models.data.decoding import decode
from tcc_models.data.encoding import Encoding
from tcc_models.data.layouts import read

RNG = np.random.default_rng(0)
SEQUENCES = [RNG.integers(65536, size=(11, 8, 8, 3), dtype=np.uint16) for _ in range(3)]
LIGHTS = np.array([[0.5, 0.75, 0.25], [0.25, 0.5, 0.5], [0.625, 0.5, 0.125]])
TABLE = "path,r,g,b\ntrain/1,0.5,0.75,0.25\ntrain/2,0.25,0.5,0.5\ntrain/3,0.625,0.5,0.125\n"


def load(path, **encoding):
    file = io.BytesIO()
    index = decode(read(path, Encoding(**encoding)), 8, file, 2, lambda *_: None)
    return index | {"pixels": np.frombuffer(file.getvalue(), np.uint16).reshape(-1, 3, 8, 8).transpose(0, 2, 3, 1)}


def assert_clean(data):
    assert np.array_equal(data["pixels"], np.concatenate(SEQUENCES))
    assert angular_error(data["illuminants"], LIGHTS).max() < 1e-5


def write_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))


@pytest.fixture
def tcc(tmp_path):
    for number, (frames, light) in enumerate(zip(SEQUENCES, LIGHTS, strict=True), 1):
        folder = tmp_path / "train" / str(number)
        for position, frame in enumerate(frames, 1):
            write_png(folder / f"{position}.png", frame)
        write_png(folder / "groundtruth.png", frames[0])
        (folder / "groundtruth.txt").write_text(",".join(map(str, light)) + "\n12,34,56,78\n")
    (tmp_path / "labels.csv").write_text(TABLE)
    return tmp_path


def test_four_formats_give_the_same_frames_and_labels(tcc):
    np.savez(tcc / "all.npz", frames=SEQUENCES, illuminants=LIGHTS * 255)
    for name in ("ndata_seq", "nlabel"):
        (tcc / "arrays" / name).mkdir(parents=True)
    for number, (frames, light) in enumerate(zip(SEQUENCES, LIGHTS, strict=True)):
        np.save(tcc / "arrays" / "ndata_seq" / f"train{number}.npy", frames[..., ::-1])
        np.save(tcc / "arrays" / "nlabel" / f"train{number}.npy", light)
    found = [load(path) for path in (tcc, tcc / "labels.csv", tcc / "all.npz", tcc / "arrays")]
    for data in found:
        assert_clean(data)
    assert len({data["fingerprint"] for data in found}) == 1


@pytest.mark.parametrize(
    ("name", "pixel", "removed", "kept"),
    [("00_0002", [2524, 2973, 2526], 7.646, 12.946), ("00_0010", [2129, 2136, 2161], 0.249, 12.841)],
)
def test_simple_cube_photos_read_to_the_known_values(shared, name, pixel, removed, kept):
    for encoding, black, error in ((Encoding(), 2048, removed), (Encoding(black_level=0), 0, kept)):
        clips = {clip.name: clip for clip in read(shared / "simple_cube_sample", encoding).clips}
        photo = next(clips[name].frames())
        assert len(clips) == 6
        assert photo[216, 324] * (65535 - black) + black == pytest.approx(pixel, abs=0.01)
        assert angular_error(photo.mean((0, 1), dtype=float), clips[name].illuminant) == pytest.approx(error, abs=0.001)


def test_cube_photos_give_the_known_baselines(shared):
    clips = read(shared / "cube_photos" / "cube_photos_64.npz", Encoding()).clips
    means, lights = [next(clip.frames()).mean((0, 1)) for clip in clips], np.array([clip.illuminant for clip in clips])
    assert angular_error(means, lights).mean() == pytest.approx(3.60, abs=0.005)
    assert angular_error(lights.mean(0), lights).mean() == pytest.approx(7.38, abs=0.005)


def test_a_photo_is_panned_and_said_to_be(tmp_path):
    photo = RNG.integers(256, size=(1, 16, 16, 3), dtype=np.uint8)
    np.savez(tmp_path / "photos.npz", images=photo, illuminants=LIGHTS[:1])
    data = load(tmp_path / "photos.npz")
    assert np.array_equal(data["pixels"][[0, -1]], np.stack([photo[0, 8:, :8], photo[0, :8, 8:]]).astype(int) * 257)
    assert data["simulated"]
    assert "motion is simulated" in data["notes"][-1]


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "title": lambda text: "Labels, shoot 3; final\n" + text,
}
TABLE_SAVED_AS = SAVED_AS | {
    "upper case": lambda text: text.replace("path,r,g,b", "Path,R,G,B"),
    "reordered": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    "extra column": lambda text: text.replace("\n", ',"a, note"\n'),
    "backslashes": lambda text: text.replace("/", "\\"),
    "other scale": lambda text: text.replace("0.5,0.75,0.25", "128,192,64"),
}


@pytest.mark.parametrize("form", TABLE_SAVED_AS)
def test_a_table_as_people_save_it(tcc, form):
    (tcc / "labels.csv").write_bytes(TABLE_SAVED_AS[form](TABLE).encode())
    assert_clean(load(tcc / "labels.csv"))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_ground_truth_as_people_save_it(tcc, form):
    (tcc / "train/1/groundtruth.txt").write_bytes(SAVED_AS[form]("0.5,0.75,0.25\n").encode())
    assert_clean(load(tcc))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_simple_cube_table_as_people_save_it(tmp_path, form):
    write_png(tmp_path / "train/PNG/00_0001.PNG", SEQUENCES[0][0])
    (tmp_path / "train/gt.csv").write_bytes(
        SAVED_AS[form]("image,mean_r,mean_g,mean_b\n00_0001,0.5,0.75,0.25\n").encode()
    )
    assert angular_error(load(tmp_path)["illuminants"], LIGHTS[0]) < 1e-5


def test_frames_as_people_save_them(tcc):
    folder = tcc / "train/1"
    (folder / "2.png").rename(folder / "02.PNG")
    write_png(folder / "3.png", np.dstack([SEQUENCES[0][2], np.full((8, 8), 9, np.uint16)]))
    (folder / "4.png").unlink()
    tifffile.imwrite(folder / "4.tif", SEQUENCES[0][3].transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for stray in (".DS_Store", "train/.DS_Store", "train/1/._1.png", "train/1/Thumbs.db", "train/1/notes.txt"):
        (tcc / stray).write_bytes(b"\0")
    assert_clean(load(tcc))
    assert_clean(load(tcc / "labels.csv"))


def write_video(path, levels, codec):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10)
        stream.width, stream.height, stream.pix_fmt = 32, 32, "yuv420p"
        for level in levels:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), level, np.uint8), format="rgb24"))
            )
        container.mux(stream.encode())
    (path.parent / "clips.csv").write_text(f"path,r,g,b\n{path.name},1,1,1\n")
    return path.parent / "clips.csv"


@pytest.mark.parametrize(("name", "codec"), [("clip.MP4", "mpeg4"), ("clip.mkv", "ffv1")])
def test_a_video_is_srgb_and_sampled_back_from_its_last_frame(tmp_path, name, codec):
    table = write_video(tmp_path / name, [(0, 0, 0), (188, 128, 64), (0, 0, 0), (64, 128, 188)], codec)
    frames = load(table, frame_step=2)["pixels"].mean((1, 2)) / 65535
    assert frames == pytest.approx(np.array([[0.503, 0.216, 0.051], [0.051, 0.216, 0.503]]), abs=0.02)


def test_a_jpeg_is_srgb_unless_told_otherwise(tmp_path):
    Image.new("RGB", (16, 16), (188, 188, 188)).save(tmp_path / "a.JPG", "jpeg")
    (tmp_path / "photos.csv").write_text("path,r,g,b\na.jpg,1,1,1\n")
    assert load(tmp_path / "photos.csv")["pixels"].mean() / 65535 == pytest.approx(0.503, abs=0.001)
    data = load(tmp_path / "photos.csv", transfer="linear", black_level=8, white_level=208)
    assert data["pixels"].mean() / 65535 == pytest.approx(0.9, abs=0.001)
    assert "Black level: 8. White level: 208. Transfer curve: linear." in data["notes"]


def huge_png(path):
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20000, 10001)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda at: (at / "groundtruth.txt").unlink(), "frames without a label: train/2"),
        (lambda at: [file.unlink() for file in at.glob("[0-9]*")], "labels without frames: train/2"),
        (lambda at: (at / "groundtruth.txt").write_text("nan,1,1"), r"groundtruth.txt.*finite"),
        (lambda at: (at / "groundtruth.txt").write_text("0,5,0,7,0,2"), "6 values.*semicolons"),
        (lambda at: (at / "groundtruth.txt").write_text(""), "no line of numbers"),
        (lambda at: cut(at / "3.png"), r"3.png is corrupt"),
        (lambda at: (at / "3.png").write_bytes(b""), r"3.png is corrupt"),
        (lambda at: write_png(at / "3.png", SEQUENCES[0][0, :4]), r"3.png is 8×4.*one size"),
        (lambda at: write_png(at / "03.png", SEQUENCES[0][0]), "same frame twice"),
        (lambda at: huge_png(at / "3.png"), "200 megapixels"),
        (lambda at: [(at / f"{k}.png").touch() for k in range(12, 1002)], "1001 frames.*1000"),
    ],
)
def test_a_bad_tcc_folder(tcc, spoil, message):
    spoil(tcc / "train/2")
    with pytest.raises(BadInput, match=message):
        load(tcc)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("train/2", "train/9", r"without frames: train/9 \(.*row 3"),
        ("train/2", "./train/1", r"duplicate.*row 2.*row 3"),
        ("train/2", "", "row 3 has no path"),
        ("0.25,0.5,0.5", "-1,0.5,0.5", "row 3.*negative"),
        ("0.25,0.5,0.5", "0,0,0", "row 3.*all zero"),
        ("0.25,0.5,0.5", "0.25,,0.5", "row 3.*not a number"),
        ("0.25,0.5,0.5", "0,25,0,5,0,5", "row 3.*semicolons"),
        ("0.25,0.5,0.5", '"1,250",0.5,0.5', "row 3.*ambiguous"),
        ("path,r,g,b", "path,r,g,b,R", "two columns named 'r'"),
        ("path,", "file,", "no header.*layouts that are read"),
    ],
)
def test_a_bad_table(tcc, old, new, message):
    (tcc / "labels.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(BadInput, match=message):
        load(tcc / "labels.csv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"illuminants": None}, "holds frames. It needs `illuminants`"),
        ({"illuminants": LIGHTS[:2]}, r"shape \(2, 3\).*3 sequences"),
        ({"frames": np.zeros((3, 2, 3, 8, 8))}, "channels last"),
        ({"frames": np.full((3, 2, 8, 8, 3), np.nan)}, "row 0 has NaN"),
        ({"frames": np.full((3, 2, 8, 8, 3), 255.0)}, "white_level"),
        ({"frames": np.full((3, 2, 8, 8, 3), 255)}, "white_level"),
        ({"frames": np.zeros((3, 1001, 1, 1, 3))}, "1001 frames"),
        ({"names": np.array(["a", "b", "a"])}, "duplicate.*row 0.*row 2"),
        ({"names": np.array(["a", "b", None])}, "pickles are never loaded"),
    ],
)
def test_bad_arrays(tmp_path, changes, message):
    arrays = {"frames": SEQUENCES, "illuminants": LIGHTS} | changes
    np.savez(tmp_path / "bad.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(BadInput, match=message):
        load(tmp_path / "bad.npz")


def test_a_truncated_video_or_archive(tmp_path):
    table = write_video(tmp_path / "clip.mp4", range(40), "mpeg4")
    np.savez(tmp_path / "all.npz", frames=SEQUENCES, illuminants=LIGHTS)
    for name, path in (("clip.mp4", table), ("all.npz", tmp_path / "all.npz")):
        cut(tmp_path / name)
        with pytest.raises(BadInput, match=name):
            load(path)


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "does not exist"), ("empty", "empty file"), (".", "holds empty")]
)
def test_a_path_that_is_no_data(tmp_path, name, message):
    (tmp_path / "empty").touch()
    with pytest.raises(BadInput, match=f"{message}.*layouts that are read"):
        load(tmp_path / name)
