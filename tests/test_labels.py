"""Label files and lists of IDs, as people and spreadsheets save them."""

import contextlib
import csv
import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitjax.data.conventions import read_ids, read_partition
from gaitjax.data.labels import Label, person_key, read_labels
from gaitjax.data.spreadsheets import write_table
from gaitjax.errors import InputError

PEOPLE = {"1": Label(None, "F"), "2": Label(35.5, "M")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")

    def save(content, name="labels.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(folder / name)

    return save


@pytest.mark.parametrize(
    "text",
    [
        "ID,gender,age\r\n1,F,-\r\n2,M,35.5\r\n",
        "\ufeffID,Age,Gender\n00000001,,F\n00000002,35.5,M",
        "ID,age,sex\r1,NA,f\r2,35.5,m\r",
        "sep=;\nSubject ID;Age (years);Sex\n1;#N/A;female\n2;35,5;Male\n;;\n",
        "Gait study, spring\n\nsex\tage\tperson_id\nF\t\t1\n\nM\t35.5\t2\n",
        '"ID", "age", "sex"\n"1", "", "F"\n"2", "35,5", "M"\n',
        ",id,age,sex\n0,1.0,nan,F\n1,2.0,35.50,M\n",
        'name,ID,sex,age,notes\nAnn,1,F\nBob,2,M,35.5,"limps,\nleft"\n',
        "ID,age,sex\n1,,F\n2,35.5,M\n002,35.5,male\n",
        "ID ,age ,sex \n1 ,,F \n2\N{NO-BREAK SPACE},3.55E+01 ,M\t\n",
        "```\nID,age,sex\n---,---,---\n1,,F\n2,35.5,M\n```\n",
    ],
)
def test_the_same_people_however_they_are_saved(saved, text):
    assert read_labels(saved(text)) == PEOPLE


def test_a_row_of_totals_is_no_person(saved):
    assert read_labels(saved("ID,age,sex\n1,,F\n2,35.5,M\nAverage,35.5,\nTOTAL,355,2\n")) == PEOPLE


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_excels_unicode_text_keeps_every_letter(saved, encoding):
    text = "\ufeffID\tage\tsex\r\nJosé\t35,5\tM\r\n歩\t\tF\r\n"
    assert read_labels(saved(text.encode(encoding), "labels.txt")) == {"josé": PEOPLE["2"], "歩": PEOPLE["1"]}


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "Müller é"), ("cp1251", "Юля"), ("cp932", "歩行")])
def test_a_code_page_matters_only_in_the_cells_that_are_used(saved, encoding, word):
    text = f'{word}\r\nname;ID;age;sex;{word}\r\n{word};1;;F;\r\n"{word}";2;35,5;M;{word}\r\n'
    assert read_labels(saved(text.encode(encoding))) == PEOPLE
    for name, text in (
        ("a.csv", f"train,test\n1,2\n,{word}"),
        ("a.json", f'{{"TRAIN_SET": [], "TEST_SET": ["{word}"]}}'),
    ):
        with pytest.raises(InputError, match="unknown encoding"):
            read_partition(saved(text.encode(encoding), name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,age\n1,30\n01,31", "line 3 gives person 01 a second, different label"),
        ("ID,age\n\n1,130", "line 3: '130' is not an age"),
        ("ID,age\n1,1e999", "'1e999' is not an age"),
        ("ID,age\n1,-4", "'-4' is not an age"),
        ("ID,age\n1,20-24", "'20-24' is not an age"),
        ("ID,age\n1,1990-05-01", "is not an age"),
        ("ID,age\n1,35,5", "line 2 has more cells than the header"),
        ("ID,sex\n1,0", "'0' is not a sex.*Write F or M"),
        ("ID,age\n,30", "line 2 has no ID"),
        ("ID,age,age\n1,30,31", "2 columns that could be the age"),
        ('ID,age\n"1,30\n2,31', "quotation marks"),
        ("1,30,F\n2,31,M", "no header line. Expected the columns ID, and age or sex"),
        ("", "no header line"),
        ("ID,age\nJosé,30".encode("cp1252"), "line 2: 'Jos.' is in an unknown encoding. Save the file as CSV UTF-8"),
        ("ID,age\nЮля,".encode("cp1251"), "line 2: .* unknown encoding"),
        (b"PK\x03\x04\x14\0\x06\0\xff\r\x9c", "Save a workbook as CSV UTF-8"),
    ],
)
def test_what_is_doubtful_is_refused_by_file_and_cause(saved, content, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read_labels(saved(content))


def test_a_missing_or_huge_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"ages\.csv cannot be read.*Check the path"):
        read_labels(tmp_path / "ages.csv")
    with (tmp_path / "ages.csv").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(InputError, match="over 64 MB"):
        read_labels(tmp_path / "ages.csv")


def test_which_names_are_one_person():
    assert {person_key(name) for name in ("7", "007", " 7 ", "7.0", "7,00")} == {"7"}
    assert person_key("JOSE\N{COMBINING ACUTE ACCENT}") == person_key("josé")
    assert len({person_key(name) for name in ("0", "1", "10", "1.000", "p1", "p01")}) == 6


@given(st.text("aAéÉßİǰΐᾷ歩한0 \N{COMBINING ACUTE ACCENT}\N{COMBINING GREEK YPOGEGRAMMENI}", max_size=5))
def test_a_name_is_one_person_however_its_accents_are_stored(name):
    spellings = [name, f" {name} ", *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    assert set(map(person_key, spellings)) == {person_key(name)}


labels = st.builds(Label, st.none() | st.integers(0, 1200).map(lambda age: age / 10), st.sampled_from(["F", "M", None]))
people = st.integers(0, 99999).map(str) | st.text('abé歩 ,;"', max_size=5).map("p{}x".format)


@given(st.dictionaries(people, labels, max_size=6), st.randoms(use_true_random=False))
def test_any_labels_survive_any_way_of_saving(saved, expected, random):
    pick, order = random.choice, random.sample(range(4), 4)
    text = io.StringIO()
    text.write(pick(["", "\ufeff"]) + pick(["", "Ages, as recorded\n\n"]))
    writer = csv.writer(
        text, delimiter=pick(",;\t"), lineterminator=pick(["\n", "\r\n"]), quoting=pick([csv.QUOTE_ALL, 0])
    )
    rows = [[pick([str.upper, str.title, str])(name) for name in ("id", "age", pick(["sex", "gender"]), "site")]]
    for name, (age, sex) in expected.items():
        years = pick(["", "-", "NA"]) if age is None else format(age, pick(["g", ".1f", "e"])).replace(".", pick(".,"))
        spelt = pick({"F": ["F", "female"], "M": ["m", "Male"], None: ["", "?"]}[sex])
        rows += [[name.zfill(pick([0, 8])) if name.isdecimal() else name.upper(), years, spelt, "a, b; c"]]
        rows += [[""] * 4] * pick([0, 1])
    writer.writerows([row[at] for at in order] for row in rows)
    assert read_labels(saved(text.getvalue())) == expected


@given(st.sampled_from(["", "ID,age,sex\n", "train;test\n"]), st.text('01F,;.\t\n\r"\0-²٣ ', max_size=30))
def test_damaged_lists_are_read_or_refused_and_never_crash(saved, header, rest):
    file = saved(header + rest)
    with contextlib.suppress(InputError):
        assert all(label.age is None or 0 <= label.age <= 120 for label in read_labels(file).values())
    with contextlib.suppress(InputError):
        assert all(name for side in read_partition(file) for name in side)
    with contextlib.suppress(InputError):
        assert all(map(str.isdecimal, read_ids(file)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ID_list.csv", "Training and testing, by ID\r\n\r\nTraining subject ID, Testing subject ID\r\n1,2\r\n,10307"),
        ("split.tsv", "TEST_SET\tTRAIN_SET\n2\t1\n10307\n"),
        ("split.JSON", '\ufeff{"TRAIN_SET": ["1"], "TEST_SET": [2, "10307"], "PROBE_SET": []}'),
    ],
)
def test_partitions(saved, name, text):
    assert read_partition(saved(text, name)) == (["1"], ["2", "10307"])


@pytest.mark.parametrize(
    "text",
    [
        '{"TRAIN_SET": "001", "TEST_SET": "002"}',
        '{"TRAIN_SET": [["1"]], "TEST_SET": [null]}',
        '{"TRAIN_SET": []}',
        "[1, 2]",
        "{",
        pytest.param("[" * 100_000, id="nested"),
    ],
)
def test_other_json_is_not_a_partition(saved, text):
    with pytest.raises(InputError, match=r"partition\.json is not .*TRAIN_SET and TEST_SET"):
        read_partition(saved(text, "partition.json"))


def test_lists_of_ids(saved):
    assert read_ids(saved("\ufeffTest list of 2017\r\n\r\n00000007\r\n 19 \r\n")) == ["00000007", "19"]
    with pytest.raises(InputError, match=r"line 2: '8 9' is not an ID"):
        read_ids(saved("7\n8 9"))


def test_written_tables_hold_no_formula(tmp_path):
    write_table(tmp_path / "out.csv", ["name", "value"], [["=1+1", -2.5], ["@a", "b, c"]])
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["name", "value"], ["'=1+1", "-2.5"], ["'@a", "b, c"]]
