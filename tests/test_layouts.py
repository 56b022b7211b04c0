"""Which walks a folder holds, whose they are, and which lists apply to them. No file here is decoded."""

import os
import re
import tempfile
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitjax.data.catalog import Reason, Skip, describe_skipped, narrow
from gaitjax.data.conventions import partition
from gaitjax.data.folders import doubt_about_people
from gaitjax.data.labels import find_labels
from gaitjax.data.layouts import survey
from gaitjax.errors import InputError


def make(root, *paths, frames=3):
    """A path with a suffix becomes a file that holds its own name, and any other a folder of frames."""
    for path in paths:
        for file in [path] if Path(path).suffix else [f"{path}/{number}.png" for number in range(frames)]:
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_text(file)
    return root


def names(catalog):
    return ["/".join(filter(None, walk[:3])) for walk in catalog.walks]


def left_out(catalog):
    return {os.path.relpath(skip.path, catalog.root): skip.reason for skip in catalog.skipped}


@pytest.mark.parametrize(
    ("path", "layout", "dataset", "walk"),
    [
        ("Silhouette_075-01/00012", "ou_mvlp", "ou_mvlp", ("00012", "01", "075")),
        ("Silhouette_075-01/Silhouette_075-01/00012", "ou_mvlp", "ou_mvlp", ("00012", "01", "075")),
        ("GEI/270-00/10307.png", "ou_mvlp_gei", "ou_mvlp", ("10307", "00", "270")),
        ("00012/01/075", "ou_mvlp_by_person", "ou_mvlp", ("00012", "01", "075")),
        ("00012/01/075/075.pkl", "opengait", "ou_mvlp", ("00012", "01", "075")),
        ("GEI/00016588.png", "oulp_age", "oulp_age", ("00016588", "", "")),
        ("124/cl-02/162", "casia_b", "casia_b", ("124", "cl-02", "162")),
        ("001/nm-01/090/090.pkl", "opengait", "casia_b", ("001", "nm-01", "090")),
        ("fyc/45_3", "casia_a", "casia_a", ("fyc", "3", "45")),
        ("image/p305/n12", "tum_gaid", "tum_gaid", ("p305", "n12", "")),
    ],
)
@pytest.mark.parametrize("wrapper", ["", "download/unpacked/"])
def test_each_dataset_is_recognised(tmp_path, wrapper, path, layout, dataset, walk):
    catalog = survey(make(tmp_path, wrapper + path))
    assert (catalog.layout, catalog.name, [each[:3] for each in catalog.walks]) == (layout, dataset, [walk])
    assert not catalog.simulated


@pytest.mark.parametrize(
    "paths",
    [
        ["alice/90_1", "robert/90_1"],
        ["001/nm-01/045", "002/nm-01/090"],
        ["201/nm-01/090", "202/nm-01/090"],
        ["alice/090-01/00001.png", "bob/090-01/00001.png"],
        ["alice/walk", "bob/walk", "GEI/20240101.png"],
        ["p001/n01", "p400/n01"],
    ],
)
def test_own_folders_are_not_taken_for_a_dataset_that_they_resemble(tmp_path, paths):
    catalog = survey(make(tmp_path, *paths))
    assert (catalog.name, len(catalog.walks), partition(catalog)) == ("folders", 2, None)


def test_the_layout_can_be_chosen(tmp_path):
    make(tmp_path, "Silhouette_090-00/00001", "GEI/090-00/00002.png")
    assert names(survey(tmp_path)) == ["00001/00/090"]
    assert names(survey(tmp_path, "ou_mvlp_gei")) == ["00002/00/090"]
    assert survey(tmp_path, "folders").name == "folders"
    with pytest.raises(InputError, match="follows the layout casia_b"):
        survey(tmp_path, "casia_b")
    with pytest.raises(InputError, match="Choose from auto, folders, ou_mvlp"):
        survey(tmp_path, "casia")


@pytest.mark.parametrize("part", ["007", "007/bg-01", "007/bg-01/090"])
def test_part_of_a_dataset_keeps_its_names(tmp_path, part):
    assert names(survey(make(tmp_path, "007/bg-01/090") / part)) == ["007/bg-01/090"]


def test_one_walk_is_named_after_its_folder(tmp_path):
    assert names(survey(make(tmp_path, "monday") / "monday")) == ["monday"]


folder_names = st.text("ab Zéß歩=+1-", min_size=1, max_size=6).map(lambda name: f"_{name}")


@given(
    st.lists(st.lists(folder_names, min_size=2, max_size=2, unique_by=str.lower), min_size=2, max_size=3),
    st.lists(folder_names, max_size=2),
)
def test_any_names_are_read_back_below_any_wrappers(levels, wrappers):
    expected = ["/".join(parts) for parts in product(*levels)]
    with tempfile.TemporaryDirectory() as root:
        make(Path(root, *wrappers), *expected, frames=1)
        assert sorted(names(survey(root))) == sorted(expected)


@given(st.lists(st.lists(st.sampled_from(["a", "b", "090", "train", "test", "GEI", "é "]), max_size=5), max_size=6))
def test_in_any_tree_each_folder_is_a_walk_of_its_own_or_is_named(folders):
    with tempfile.TemporaryDirectory() as root:
        make(Path(root), *("/".join(["data", *parts]) for parts in folders), frames=1)
        try:
            catalog = survey(Path(root, "data"))
        except InputError as error:
            assert re.search("does not exist|are both read as", str(error))
            return
        found = [*(walk.path for walk in catalog.walks), *(skip.path for skip in catalog.skipped)]
        assert sorted(found) == sorted({str(Path(root, "data", *parts)) for parts in folders})
        assert len({walk[:3] for walk in catalog.walks}) == len(catalog.walks)
        assert all(walk.subject in Path(walk.path).parts for walk in catalog.walks)


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ("{0}/{0}/{1}", "{0}/{1}"),
        ("{0}/{1}/{1}", "{0}/{1}"),
        ("{0}/{0}/{1}/{1}", "{0}/{1}"),
        ("data/data/{0}/{0}/{1}/090", "{0}/{1}/090"),
        ("{0}/{0}_{1}/090/090", "{0}/{0}_{1}/090"),
    ],
)
def test_a_level_that_unpacking_doubled_counts_once(tmp_path, stored, read):
    walks = list(product(["ann", "bob"], ["friday", "monday"]))
    catalog = survey(make(tmp_path, *(stored.format(*walk) for walk in walks)))
    assert (names(catalog), catalog.skipped) == ([read.format(*walk) for walk in walks], [])


@pytest.mark.parametrize("paths", [["1/1", "2/1"], ["1/1", "2/2"], ["1/1/090", "2/2/090"], ["1/1/x", "1/2/x", "2/2/x"]])
def test_a_walk_may_have_the_number_of_its_person(tmp_path, paths):
    assert names(survey(make(tmp_path, *paths))) == paths


def test_a_copy_of_the_data_inside_itself_is_named(tmp_path):
    catalog = survey(make(tmp_path, "data/ann/w", "data/bob/w", "data/data/ann/w", "data/data/bob/w") / "data")
    assert names(catalog) == ["ann/w", "bob/w"]
    assert left_out(catalog) == dict.fromkeys(["data/ann/w", "data/bob/w"], "outside_layout")


def test_a_shortcut_does_not_take_a_persons_walks(tmp_path):
    make(tmp_path, "ann/w", "zoe/v")
    (tmp_path / "latest").symlink_to("zoe")
    (tmp_path / "ann/x").symlink_to("../zoe/v")
    catalog = survey(tmp_path)
    assert (names(catalog), left_out(catalog)) == (
        ["ann/w", "zoe/v"],
        dict.fromkeys(["latest", "ann/x"], "linked_twice"),
    )


def test_litter_is_ignored_and_other_strays_are_listed(tmp_path):
    make(tmp_path, "ann/w", "bob/w", "ann/w/Thumbs.db", "ann/w/._0.png", "__MACOSX/ann/w", "README.md", "bob/w/4.PNG")
    make(tmp_path, "ann/w/clip.avi", "ann/w/boxes.pkl", "overview.png")
    (tmp_path / "ann/w/.DS_Store").touch()
    (tmp_path / "cat").mkdir()
    catalog = survey(tmp_path)
    assert [(walk.subject, walk.storage, walk.files) for walk in catalog.walks] == [
        ("ann", "frames", 3),
        ("bob", "frames", 4),
    ]
    assert left_out(catalog) == {
        "ann/w/clip.avi": "unknown_file",
        "ann/w/boxes.pkl": "unknown_file",
        "cat": "empty_folder",
        ".": "outside_layout",
    }


@pytest.mark.parametrize("stray", ["{}/w/w", "{}/w/previews/0.png", "{}/portrait.jpg"])
def test_pictures_above_or_below_every_walk_do_not_change_the_levels(tmp_path, stray):
    catalog = survey(make(tmp_path, "ann/w", "bob/w", stray.format("ann"), stray.format("bob")))
    assert names(catalog) == ["ann/w", "bob/w"]
    assert list(left_out(catalog).values()) == ["outside_layout"] * 2


def test_a_picture_at_the_top_is_not_a_person(tmp_path):
    assert names(survey(make(tmp_path, "ann", "bob", "overview.png"))) == ["ann", "bob"]


def test_links_are_followed_once_and_never_upwards(tmp_path):
    root = make(tmp_path, "data/ann/w", "elsewhere/w", "unrelated/x/y") / "data"
    links = {"bob": "../elsewhere", "copy": "ann", "ann/loop": "..", "up": "..", "gone": "../absent", "self": "self"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "ann/w/9.png")
    catalog = survey(root)
    assert [(walk.subject, walk.files) for walk in catalog.walks] == [("ann", 3), ("bob", 3)]
    assert left_out(catalog) == dict.fromkeys(["copy", "ann/loop", "up"], "linked_twice") | dict.fromkeys(
        ["gone", "self", "ann/w/9.png"], "broken_link"
    )


def test_two_folders_for_one_walk_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"new/001/nm-01/090 and .*old/001/nm-01/090 .* Keep one"):
        survey(make(tmp_path, "new/001/nm-01/090", "old/001/nm-01/090"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist. Give the folder"), ("a.rar", "Unpack"), ("a.xlsx", "CSV"), (".", "no silhouettes")],
)
def test_a_path_without_walks_is_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message) as error:
        survey(make(tmp_path, "a.rar", "a.xlsx") / name)
    assert str(tmp_path / name) in str(error.value)


def test_an_empty_path_is_not_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, "ann/w"))
    with pytest.raises(InputError, match="does not exist"):
        survey("")


@pytest.mark.parametrize("folder", [".", "data", "data/bob/w"])
def test_the_marker_counts_above_and_anywhere_within_the_data(tmp_path, folder):
    make(tmp_path, "made/data/ann/w", "made/data/bob/w")
    (tmp_path / "made" / folder / "SIMULATED").touch()
    (tmp_path / "link").symlink_to("made/data")
    assert survey(tmp_path / "made/data").simulated
    assert survey(tmp_path / "link").simulated


def test_a_folder_called_simulated_is_no_marker(tmp_path):
    assert not survey(make(tmp_path, "SIMULATED/w", "bob/w")).simulated


def test_lists_count_only_above_every_walk(tmp_path):
    make(tmp_path, "data/ann/w", "data/bob/w", "data/ann/labels.csv", "old/partition.json")
    catalog = survey(tmp_path)
    assert (find_labels(catalog), partition(catalog)) == (None, None)
    assert left_out(catalog) == {"data/ann/labels.csv": "unused_list", "old/partition.json": "unused_list"}
    assert find_labels(survey(make(tmp_path, "data/Labels.CSV"))) == str(tmp_path / "data/Labels.CSV")


def test_two_label_files_are_refused_unless_they_are_copies(tmp_path):
    make(tmp_path, "data/ann/w", "data/bob/w", "labels.csv", "data/labels.csv")
    with pytest.raises(InputError, match=r"labels.csv and .*data/labels.csv .* data.labels"):
        find_labels(survey(tmp_path))
    (tmp_path / "data/labels.csv").write_text("labels.csv")
    assert find_labels(survey(tmp_path)) == str(tmp_path / "labels.csv")


def test_a_datasets_own_lists_are_found_beside_it_and_apply_to_no_other(tmp_path):
    make(tmp_path, "GEI/090-00/00001.png", "casia/001/nm-01/090", "casia/100/nm-01/090", "subject_info_OUMVLP.csv")
    (tmp_path / "ID_list.csv").write_text("Training subject ID,Testing subject ID\n100,1")
    assert find_labels(survey(tmp_path / "GEI")) == str(tmp_path / "subject_info_OUMVLP.csv")
    for casia in survey(tmp_path / "casia"), survey(tmp_path, "casia_b"):
        assert find_labels(casia) is None
        assert partition(casia) == ({"001"}, {"100"}, "the standard split of casia_b")


@pytest.mark.parametrize(
    ("template", "people", "counts", "tested"),
    [
        ("{:03d}/nm-01/090", range(1, 125), (74, 50), "075"),
        ("p{:03d}/n01", range(1, 306), (150, 155), "p003"),
        ("GEI/090-00/{:05d}.png", [1, 2, 3, 10305, 10306, 10307], (3, 3), "10307"),
    ],
)
def test_standard_splits(tmp_path, template, people, counts, tested):
    sides = partition(survey(make(tmp_path, *map(template.format, people), frames=1)))
    assert (len(sides.train), len(sides.test)) == counts
    assert tested in sides.test


def test_a_copy_with_one_side_alone_has_no_standard_split(tmp_path):
    assert partition(survey(make(tmp_path, "001/nm-01/090", "002/nm-01/090"))) is None


def test_oulp_age_needs_both_of_its_lists(tmp_path):
    make(tmp_path, "GEI/00000007.png", "GEI/00000019.png")
    (tmp_path / "GEI_IDList_train.txt").write_text("00000019\r\n")
    with pytest.raises(InputError, match=r"only one side.*GEI_IDList_test.txt"):
        partition(survey(tmp_path))
    (tmp_path / "GEI_IDList_test.txt").write_text("7")
    assert partition(survey(tmp_path))[:2] == ({"00000019"}, {"00000007"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"TRAIN_SET": ["001", "2"], "TEST_SET": ["002"]}', "002 on both sides"),
        ('{"TRAIN_SET": ["001"], "TEST_SET": ["ann"]}', "one side with nobody"),
    ],
)
def test_a_partition_must_divide_the_people(tmp_path, text, message):
    (make(tmp_path, "001/w", "002/w") / "partition.json").write_text(text)
    with pytest.raises(InputError, match=message):
        partition(survey(tmp_path))


def test_a_named_partition_comes_before_the_one_with_the_data(tmp_path):
    (make(tmp_path, "001/w", "002/w", "partition.json") / "mine.csv").write_text("test;train\n1;2")
    assert partition(survey(tmp_path), str(tmp_path / "mine.csv"))[:2] == ({"002"}, {"001"})


@pytest.mark.parametrize("walk", ["", "/w", "/w/090"])
@pytest.mark.parametrize("wrapper", ["", "data/"])
def test_train_and_test_folders_divide_the_people_and_are_not_people(tmp_path, wrapper, walk):
    catalog = survey(make(tmp_path, *(wrapper + path + walk for path in ("Train/ann", "val/bob", "test/cat"))))
    assert names(catalog) == [who + walk for who in ("ann", "bob", "cat")]
    assert partition(catalog) == ({"ann", "bob"}, {"cat"}, "the train and test folders")


def test_a_person_in_both_the_train_and_the_test_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="ann in both its train and its test folder"):
        partition(survey(make(tmp_path, "train/ann/w1", "train/bob/w1", "test/ann/w2")))


@pytest.mark.parametrize("paths", [["ann/test", "ann/train", "bob/train"], ["test/w", "val/w"], ["ann/w", "train/w"]])
def test_walks_and_people_may_be_called_train_or_test(tmp_path, paths):
    catalog = survey(make(tmp_path, *paths))
    assert (names(catalog), partition(catalog)) == (paths, None)


@pytest.mark.parametrize(
    ("paths", "doubt"),
    [
        (["leeds/ann/monday", "york/ann/friday", "york/bob/monday"], "monday is no usual name for a view"),
        ([f"{view}/ann/{take}" for view in ("000", "090") for take in (1, 2, 15)], "1 is no usual name for a view"),
        (["leeds/ann/00", "leeds/ann/01", "york/bob/00", "york/bob/01"], "01 is no usual name for a view"),
        (["train/leeds/ann/w", "test/york/bob/w"], "w is no usual name for a view"),
        (["ann/may-1/w/090", "ann/may-2/w/090", "bob/may-3/w/090"], "folders above, such as ann and bob"),
        (["Site_A/ann/090", "site 2/bob/090"], "Site_A is no usual name for a person"),
        (["female/ann", "male/bob"], "female is no usual name for a person"),
        (["ann/w", "bob/w"], None),
        (["monday/w", "patient1/w"], None),
        (["ann/w/090", "bob/w/045"], None),
        (["ann/w/Front", "ann/w/cam2", "bob/w/left_side", "bob/w/30deg", "bob/w/door"], None),
        (["data/train/ann/w/090", "data/val/bob/w/090", "data/test/cat/w/090"], None),
    ],
)
def test_a_tree_that_could_have_its_people_at_another_level_is_doubted(tmp_path, paths, doubt):
    found = doubt_about_people(survey(make(tmp_path, *paths, frames=1)))
    assert found is None if doubt is None else doubt in found


def test_narrowing(tmp_path):
    catalog = survey(make(tmp_path, *(f"{who}/w/{view}" for who in "abcde" for view in ("000", "090")), frames=1))
    assert names(narrow(catalog, views=["0"], people=3)) == ["a/w/000", "c/w/000", "e/w/000"]
    assert names(narrow(catalog, people=1)) == ["a/w/000", "a/w/090"]
    with pytest.raises(InputError, match=r"no view 45. Choose data.views from \['000', '090'\]"):
        narrow(catalog, views=["45"])


def test_skips_are_counted_with_their_remedy():
    skipped = [Skip(f"{number}.png", Reason.unreadable_frame.name) for number in range(5)]
    assert describe_skipped([*skipped, Skip("walk", Reason.blank_frame.name, 1200)]) == [
        "Skipped 5 frames, not a readable image: 0.png, 1.png, 2.png and 2 more. Replace or delete the file.",
        "Skipped 1,200 frames, blank: walk.",
    ]


def test_real_casia_a(casia_a):
    catalog = survey(casia_a)
    assert (catalog.layout, len(catalog.walks), sum(walk.files for walk in catalog.walks)) == ("casia_a", 240, 19135)
    assert [len(side) for side in partition(catalog)[:2]] == [12, 8]
