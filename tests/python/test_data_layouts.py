"""Data sets as people download them: each is read rightly and aloud, or refused with a remedy."""

import re

import numpy as np
import pytest
from PIL import Image

COUNT = 10
SPLIT = "cat 4 + 1, dog 4 + 1"
BOTH = "cat 5 + 5, dog 5 + 5"
PLAIN = "file,label|{n}.png,{c}"
ONE_HOT = "filename, cat, dog|{n}.png, {cat}, {dog}"
PIXELS = " ".join(["{n}"] * 16)


def make(folder, pictures, tables):
    """Writes each pattern for ten numbers `n`, whose class `c` is cat or dog in turn. A table is
    its header and the patterns of its rows, between bars."""
    random = np.random.default_rng(0)
    values = [
        {"n": n, "c": ("cat", "dog")[n % 2], "cat": 1 - n % 2, "dog": n % 2, "half": n // 5}
        for n in range(COUNT)
    ]
    for name in (pattern.format(**each) for pattern in pictures.split() for each in values):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).save(folder / name)
    for name, text in tables.items():
        header, *patterns = text.split("|")
        rows = [pattern.format(**each) for pattern in patterns for each in values]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join([header, *rows]) + "\n")


@pytest.fixture
def train(cnn, tmp_path):
    """Makes the folder "set", trains on it, and returns what was said."""

    def run(pictures, tables, arguments="set", status=0):
        make(tmp_path / "set", pictures, tables)
        flags = f"--net linear --epochs 1 --threads 1 --dataset {arguments}"
        return cnn("train", *flags.split(), cwd=tmp_path, status=status).stderr

    return run


def classes(said):
    return re.search(r"^classes \(training \+ test\): (.*)", said, re.MULTILINE)[1]


# The pictures, the tables, what follows --dataset, the classes, and what has to be said.
READ = {
    "class folders": ("{c}/{n}.png", {}, "set", SPLIT, "folders' names; pictures in set/cat/"),
    "names": ("{c}.{n}.png", {}, "set", SPLIT, "a fifth of each class, chosen by --seed 0"),
    "wrapped": (
        "archive/images/{n}.png",
        {"archive/labels.csv": "file,label|images/{n}.png,{c}"},
        "set",
        SPLIT,
        "the column 'label' of set/archive/labels.csv; pictures in set/archive/images/",
    ),
    "Roboflow": (
        "train/{n}.png valid/{n}.png test/{n}.png",
        {f"{split}/_classes.csv": ONE_HOT for split in ("train", "valid", "test")},
        "set",
        BOTH,
        "not used: set/test/_classes.csv",
    ),
    "Roboflow, with words in the names": (
        "train/day{half}x_{n}_jpg.rf.a.png",
        {"train/_classes.csv": "filename, cat, dog|day{half}x_{n}_jpg.rf.a.png, {cat}, {dog}"},
        "set",
        SPLIT,
        "columns from 'cat' to 'dog'",
    ),
    "Roboflow, with a class named Y": (
        "{n}.png",
        {"_classes.csv": "filename, X, Y|{n}.png, {cat}, {dog}"},
        "set",
        "X 4 + 1, Y 4 + 1",
        "",
    ),
    "Roboflow, with a class named target": (
        "{n}.png",
        {"_classes.csv": "filename, decoy, target|{n}.png, {cat}, {dog}"},
        "set",
        "decoy 4 + 1, target 4 + 1",
        "",
    ),
    "Roboflow's folders": (
        "train/{c}/{n}.png valid/{c}/{n}.png",
        {"README.roboflow.txt": "Exported today"},
        "set",
        BOTH,
        "pictures in set/valid/cat/",
    ),
    "a table in each split": (
        "train/{n}.png valid/{n}.png",
        {"train/labels.csv": PLAIN, "valid/labels.csv": PLAIN},
        "set",
        BOTH,
        "set/valid/labels.csv; pictures in set/valid/",
    ),
    "a table in the training split only": (
        "train/{n}.png test/{n}.png",
        {"train/labels.csv": PLAIN},
        "set",
        SPLIT,
        "no table labels, in set/test/",
    ),
    "a table, and test folders": (
        "train/{n}.png test/{c}/{n}.png",
        {"train/labels.csv": PLAIN},
        "set",
        BOTH,
        "",
    ),
    "folders, and a test table": (
        "train/{c}/{n}.png test/{n}.png",
        {"test/labels.csv": PLAIN},
        "set",
        BOTH,
        "set/test/labels.csv; pictures in set/test/",
    ),
    "Kaggle": (
        "train/train/{n}.png test/test/{n}.png",
        {"train.csv": "id,kind|{n}.png,{c}", "sample_submission.csv": "id,kind|{n}.png,cat"},
        "set",
        SPLIT,
        "not used: set/sample_submission.csv",
    ),
    "Kaggle, with an unlabelled test table": (
        "train_images/{n}.png test_images/{n}.png",
        {"train.csv": "id_code,diagnosis|{n},{c}", "test.csv": "id_code|{n}"},
        "set",
        SPLIT,
        "pictures in set/train_images/\n",
    ),
    "Kaggle, with a column a class": (
        "images/Train_{n}.png images/Test_{n}.png",
        {"train.csv": "image_id,cat,dog|Train_{n},{cat},{dog}", "test.csv": "image_id|Test_{n}"},
        "set",
        SPLIT,
        "",
    ),
    "Kaggle, in two downloads": (
        "images_part_{half}/{n}.png",
        {"labels.csv": "id,label|{n},{c}"},
        "set/labels.csv",
        SPLIT,
        "pictures in set/images_part_0/, set/images_part_1/",
    ),
    "GTSRB": (
        "Train/{dog}/{n}.png Test/{n}.png",
        {
            "Train.csv": "Width,Height,ClassId,Path|4,4,{dog},Train/{dog}/{n}.png",
            "Test.csv": "Width,Height,ClassId,Path|4,4,{dog},Test/{n}.png",
            "Meta.csv": "Path,ClassId,ShapeId|Meta/{dog}.png,{dog},1",
        },
        "set",
        "0 5 + 5, 1 5 + 5",
        "set/Test.csv; pictures in set/Test/",
    ),
    "Hugging Face": (
        "train/{n}.png test/{n}.png",
        {f"{split}/metadata.csv": "file_name,label|{n}.png,{c}" for split in ("train", "test")},
        "set",
        BOTH,
        "",
    ),
    "a table that repeats the folders": (
        "train/{c}/{n}.png test/{c}/{n}.png",
        {"pets.csv": "class id,filepaths,labels,data set|{dog},train/{c}/{n}.png,{c},train"},
        "set",
        BOTH,
        "not used: set/pets.csv",
    ),
    "a list of classes beside the folders": (
        "{c}/{n}.png",
        {"class_dict.csv": "index,class\n0,cat\n1,dog", "labels.txt": "cat\ndog"},
        "set",
        SPLIT,
        "not used: set/class_dict.csv, set/labels.txt",
    ),
    "credits beside the folders": (
        "{c}/{n}.png",
        {"metadata.csv": "file,author,licence|{c}/{n}.png,Ann,CC0"},
        "set",
        SPLIT,
        "not used: set/metadata.csv",
    ),
    "Windows paths": (
        "{n}.png",
        {"labels.csv": "file,label|C:\\data\\pets\\{n}.PNG,{c}"},
        "set",
        SPLIT,
        "",
    ),
    "paths of another machine": (
        "images/{c}/{n}.png",
        {"labels.csv": "file,label|/content/drive/pets/images/{c}/{n}.png,{c}"},
        "set/labels.csv",
        SPLIT,
        "",
    ),
    "FER-2013": (
        "",
        {
            "faces.csv": f"emotion,pixels,Usage|{{c}},{PIXELS},Training|{{c}},{PIXELS},PublicTest"
            f"|cat,{PIXELS},PrivateTest"
        },
        "set/faces.csv",
        BOTH,
        "left out 10 rows of the second test split",
    ),
    "100 rows above the data": (
        "{n}.png",
        {"t.csv": "Title\n" * 99 + PLAIN},
        "set/t.csv",
        SPLIT,
        "",
    ),
    "--images": (
        "images/{n}.png annotations/{n}.png",
        {"labels.csv": "id,label|{n},{c}"},
        "set --images images",
        SPLIT,
        "pictures in set/images/",
    ),
    "--images, with splits": (
        "photos/train/{n}.png photos/test/{n}.png",
        {"lists/train.csv": PLAIN, "lists/test.csv": PLAIN},
        "set/lists --images set/photos",
        BOTH,
        "pictures in set/photos/test/",
    ),
    "--label-column": (
        "{n}.png",
        {"t.csv": "file,label,Animal|{n}.png,{half},{c}"},
        "set --label-column animal",
        SPLIT,
        "the column 'Animal'",
    ),
    "--label-column, a column a class": (
        "{n}.png",
        {"t.csv": "file,cat,dog,blurred|{n}.png,{cat},{dog},{half}"},
        "set/t.csv --label-column cat,dog",
        SPLIT,
        "",
    ),
    "--label-column none": (
        "{c}/{n}.png",
        {"labels.csv": "file,label|{c}/{n}.png,{half}"},
        "set --label-column none",
        SPLIT,
        "not used: set/labels.csv",
    ),
    "--file-column": (
        "a{n}.png b{n}.png",
        {"t.csv": "before,after,label|a{n}.png,b{n}.png,{c}"},
        "set --file-column 2",
        SPLIT,
        "",
    ),
}


@pytest.mark.parametrize("name", READ)
def test_a_layout_is_read_without_a_warning(train, name):
    pictures, tables, arguments, expected, note = READ[name]
    said = train(pictures, tables, arguments)
    assert classes(said) == expected
    assert note in said
    assert "warning" not in said


# The pictures, the tables, what follows --dataset, and what the message has to name.
REFUSED = {
    "photos and masks": (
        "images/{n}.png annotations/{n}.png",
        {"labels.csv": "id,label|{n},{c}"},
        "set/labels.csv",
        ["images/0.png", "annotations/0.png", "--images"],
    ),
    "a table against folders of masks": (
        "images/{n}.png annotations/{n}.png",
        {"labels.csv": "id,label|{n},{c}"},
        "set",
        ["labels.csv", "annotations/, images/", "--label-column"],
    ),
    "a table against the folders": (
        "images_part_{half}/{n}.png",
        {"labels.csv": "id,label|{n},{c}"},
        "set",
        ["labels.csv", "images_part_0/, images_part_1/", "--label-column"],
    ),
    "two tables": ("{n}.png", {"a.csv": PLAIN, "b.csv": PLAIN}, "set", ["a.csv", "b.csv"]),
    "two columns of labels": (
        "{n}.png",
        {"t.csv": "file,species,breed|{n}.png,{c},{half}"},
        "set",
        ["'species'", "'breed'", "--label-column"],
    ),
    "two columns of pictures": (
        "a{n}.png b{n}.png",
        {"t.csv": "before,after,label|a{n}.png,b{n}.png,{c}"},
        "set/t.csv",
        ["'before', 'after'", "--file-column"],
    ),
    "several classes in a row": (
        "{n}.png",
        {"t.csv": "file,a,b,c|{n}.png,1,{cat},{dog}"},
        "set",
        ["line 2", "several classes"],
    ),
    "a misspelt column": (
        "{n}.png",
        {"t.csv": PLAIN},
        "set --label-column lable",
        ["'lable'", "'file', 'label'"],
    ),
    "a flag without a table": ("{c}/{n}.png", {}, "set --label-column x", ["has none"]),
    "a spreadsheet": ("{n}.png", {"labels.xlsx": "PK"}, "set", ["labels.xlsx"]),
    "101 rows above the data": (
        "{n}.png",
        {"t.csv": "Title\n" * 100 + PLAIN},
        "set/t.csv",
        ["at most 100 rows"],
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubt_is_refused_by_name(train, name):
    *layout, named = REFUSED[name]
    said = train(*layout, status=None)
    assert "error: " in said
    assert [word for word in named if word not in said.split("error: ")[1]] == []


def test_rows_with_no_class_or_several_are_named(train):
    table = ONE_HOT.replace("|", "\nx0.png,0,0\nx1.png,1,1|")
    said = train("{n}.png x{n}.png", {"_classes.csv": table})
    assert classes(said) == SPLIT
    assert "1 row with no label or no image, from line 2" in said
    assert "1 row with a 1 under several classes, from line 3" in said


def test_a_table_that_may_hold_the_labels_is_not_passed_over_in_silence(train):
    tables = {"metadata.csv": "lesion_id,image_id,dx,age|a{n},x{n},{c},40"}
    said = train("images_part_{half}/x{n}.png", tables)
    assert re.search("warning: .*metadata.csv: .* --label-column: 'lesion_id', 'dx'", said)
    assert classes(train("", {}, "set --label-column dx")) == SPLIT


def test_a_labelled_test_table_is_not_dropped_in_silence(train):
    said = train("train/{n}.png", {"train.csv": PLAIN, "test.csv": "file,label|x{n}.png,{c}"})
    assert re.search("warning: .*test.csv: none of the files", said)


def test_later_commands_read_the_table_as_training_did(cnn, train, tmp_path):
    tables = {"t.csv": "file,label,other|{n}.png,{half},{dog}"}
    train("{n}.png", tables, "set --label-column other")
    for command in (
        "train --resume --epochs 2 --dataset",
        "eval --dataset",
        "export --out m.tflite --calibrate",
    ):
        said = cnn(*command.split(), "set", cwd=tmp_path).stderr
        assert "the column 'other'" in said, command
