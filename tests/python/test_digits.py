"""The digit clean-up: a digit must come out the same whatever it was written with and on."""

import gzip

import numpy as np
import pytest
from pictures import probe
from PIL import Image, ImageDraw, ImageFilter

SIDE = 600


def arc(x, y, radius_x, radius_y, start, end):
    angles = np.radians(np.linspace(start, end, 30))
    return list(zip(x + radius_x * np.cos(angles), y + radius_y * np.sin(angles), strict=True))


# Pen strokes in a unit square. The bar of the 5 stands apart, as it often does.
STROKES = [
    [arc(0.5, 0.5, 0.32, 0.5, 0, 360)],
    [[(0.55, 0), (0.45, 1)]],
    [[*arc(0.5, 0.25, 0.3, 0.25, 190, 390), (0.15, 1), (0.9, 1)]],
    [arc(0.45, 0.24, 0.28, 0.24, 210, 450), arc(0.45, 0.74, 0.33, 0.26, 270, 510)],
    [[(0.25, 0), (0.1, 0.6), (0.9, 0.6)], [(0.7, 0), (0.68, 1)]],
    [[(0.25, 0.05), *arc(0.45, 0.7, 0.33, 0.3, 230, 510)], [(0.42, 0.02), (0.9, 0)]],
    [[(0.65, 0), *arc(0.5, 0.72, 0.28, 0.28, 200, -170)]],
    [[(0.1, 0), (0.85, 0), (0.4, 1)]],
    [arc(0.5, 0.23, 0.23, 0.23, 0, 360), arc(0.5, 0.73, 0.29, 0.27, 0, 360)],
    [arc(0.5, 0.25, 0.27, 0.25, 0, 360), [(0.77, 0.25), (0.65, 1)]],
]


def ink(digit, size=360, pen=14, left=120, top=120):
    """How much of each pixel the pen covers, from 0 to 1."""
    sheet = Image.new("L", (SIDE, SIDE))
    for stroke in STROKES[digit]:
        points = [(left + x * size, top + y * size) for x, y in stroke]
        ImageDraw.Draw(sheet).line(points, 255, pen, joint="curve")
    return np.asarray(sheet) / 255


def lines(spacing, slope, width=2):
    rows, columns = np.mgrid[:SIDE, :SIDE]
    return (rows + slope * columns + 37) % spacing < width


def photo(cover, paper=(215, 212, 205), pen=(30, 30, 40), light=1.0, noise=3):
    colour = np.array(paper) * (1 - cover[..., None]) + np.array(pen) * cover[..., None]
    lit = Image.fromarray((colour * np.asarray(light)[..., None]).astype(np.uint8))
    grain = np.random.default_rng(1).normal(0, noise, (*cover.shape, 1))
    blurred = np.asarray(lit.filter(ImageFilter.GaussianBlur(0.8))) + grain
    return Image.fromarray(blurred.clip(0, 255).astype(np.uint8))


def specks():
    cover = np.zeros((SIDE, SIDE))
    for y, x in np.random.default_rng(2).integers(0, SIDE, (40, 2)):
        cover[y : y + 4, x : x + 4] = 1
    return cover


def canvas(cover, level):
    colour = np.full_like(cover, level)
    return Image.fromarray(np.dstack([colour, colour, colour, cover * 255]).astype(np.uint8))


def close_crop(cover):
    return photo(cover).crop(Image.fromarray((cover > 0).astype(np.uint8)).getbbox())


Y, X = np.mgrid[:SIDE, :SIDE] / SIDE
TILTED_SHEET = (abs(X - 0.5 + 0.1 * (Y - 0.5)) < 0.4) & (abs(Y - 0.5 - 0.1 * (X - 0.5)) < 0.43)
BOX = abs(np.maximum(abs(X - 0.5), abs(Y - 0.5)) - 0.42) < 0.005

SCENES = {
    "thin pen": lambda d: photo(ink(d, pen=2)),
    "pencil": lambda d: photo(ink(d, pen=4), pen=(160, 160, 160)),
    "small, in a corner": lambda d: photo(ink(d, size=90, pen=4, left=440, top=60)),
    "tinted paper": lambda d: photo(ink(d, pen=6), paper=(240, 220, 110), pen=(190, 30, 30)),
    "dim": lambda d: photo(ink(d), light=0.2),
    "uneven light": lambda d: photo(ink(d, pen=6), light=0.25 + 0.5 * X + 0.25 * Y),
    "vignette": lambda d: photo(ink(d, pen=6), light=1 - 1.3 * ((X - 0.5) ** 2 + (Y - 0.5) ** 2)),
    "hard shadow": lambda d: photo(ink(d, pen=6), light=np.where(X + 0.4 * Y > 0.7, 0.45, 1)),
    "shadow of a phone": lambda d: photo(
        ink(d, pen=6), light=np.where((abs(X - 0.5) < 0.22) & (Y > 0.55), 0.55, 1)
    ),
    "on a dark table": lambda d: photo(ink(d, pen=6), light=np.where(TILTED_SHEET, 1, 0.25)),
    "faint ruling": lambda d: photo(np.maximum(ink(d, pen=6), 0.35 * lines(110, 0.04))),
    "dark ruling": lambda d: photo(np.maximum(ink(d, pen=7), lines(130, -0.06, 3))),
    "squared paper": lambda d: photo(
        np.maximum(ink(d, pen=5), 0.55 * (lines(70, 0.03) | lines(70, -0.03).T))
    ),
    "one line to write on": lambda d: photo(np.maximum(ink(d, pen=7), lines(515, 0.01, 3))),
    "box on a form": lambda d: photo(np.maximum(ink(d, pen=7), BOX)),
    "specks": lambda d: photo(np.maximum(ink(d, pen=6), specks())),
    "grain": lambda d: photo(ink(d), noise=25),
    "chalk": lambda d: photo(ink(d), (40, 70, 50), (230, 230, 230), light=0.6 + 0.4 * X),
    "white on black canvas": lambda d: photo(ink(d, pen=8), (0, 0, 0), (255, 255, 255), noise=0),
    "black on transparent": lambda d: canvas(ink(d), 0),
    "white on transparent": lambda d: canvas(ink(d), 255),
    "close crop": lambda d: close_crop(ink(d, pen=30)),
    "wide frame": lambda d: photo(ink(d, size=160, pen=5, top=220)).crop((0, 180, 600, 420)),
    "tiny": lambda d: photo(ink(d, pen=30), noise=0).resize((28, 28), Image.Resampling.BOX),
}


def clean(folder, pictures):
    paths = [folder / f"{index}.png" for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        picture.save(path, compress_level=0)
    return np.array(probe("digit", paths), float)[..., 0]


def likeness(first, second):
    """The cosine between two digits, at the best shift of up to a pixel."""
    shifted = [np.roll(first, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    best = max((candidate * second).sum() for candidate in shifted)
    return best / max(np.linalg.norm(first) * np.linalg.norm(second), 1)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return clean(tmp_path_factory.mktemp("plain"), [photo(ink(d), noise=0) for d in range(10)])


def test_strokes_get_the_size_and_place_that_mnist_has(plain):
    for digit in plain:
        rows = np.flatnonzero(digit.max(axis=1))
        centre = (np.indices(digit.shape) * digit).sum(axis=(1, 2)) / digit.sum()
        assert rows[-1] - rows[0] + 1 == 20
        assert abs(centre - 14).max() <= 0.6
        assert digit.max() == 255
    assert 2 < plain[1].sum() / 255 / 20 < 3  # the width of the stroke


@pytest.mark.parametrize("scene", SCENES)
def test_the_scene_does_not_matter(scene, plain, tmp_path):
    chosen = [1, 2, 4, 5, 8]  # a lone stem, bars, crossings, a gap and loops
    digits = clean(tmp_path, [SCENES[scene](digit) for digit in chosen])
    scores = [round(likeness(*pair), 2) for pair in zip(digits, plain[chosen], strict=True)]
    assert min(scores) > 0.88, scores


def test_empty_paper_gives_no_strokes(tmp_path):
    nothing = np.zeros((SIDE, SIDE))
    papers = [
        photo(nothing, noise=0),
        photo(nothing, noise=12),
        photo(nothing, light=0.3 + 0.7 * X),
        photo(nothing, light=np.where(X > 0.6, 0.5, 1)),
        photo(specks()),
        photo(0.5 * lines(90, 0.02)),
        canvas(nothing, 0),
        Image.new("L", (1, 1)),
    ]
    assert [digit.max() for digit in clean(tmp_path, papers)] == [0] * len(papers)


def test_mnist_stays_as_it_is(shared, tmp_path):
    packed = (shared / "data/mnist/t10k-images-idx3-ubyte.gz").read_bytes()
    digits = np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 28, 28)[:500]
    pictures = [Image.fromarray(digit) for digit in digits]
    pictures[::2] = [picture.convert("RGB") for picture in pictures[::2]]
    assert (clean(tmp_path, pictures) == digits).all()
