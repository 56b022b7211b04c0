"""Loading configs, overriding them, and storing them."""

import json
from pathlib import Path

import pytest

from gaitjax import config, files, images, models, parts, runs, stages, system
from gaitjax.errors import InputError
from gaitjax.overrides import flattened
from gaitjax.stage import fixed

SHIPPED = sorted((Path(__file__).parents[1] / "configs").glob("*.py"))


@pytest.mark.parametrize("size", ["", ":cpu", ":quick"])
@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.stem)
def test_every_shipped_config_builds_and_survives_json(file, size):
    loaded = config.load(f"{file}{size}")
    plain = parts.to_plain(loaded)
    assert plain == parts.to_plain(config.load(file.stem + size))
    restored = parts.from_plain(json.loads(json.dumps(plain)), {})
    assert parts.to_plain(restored) == plain
    assert system.build_system(restored).heads


def test_a_data_path_gives_the_papers_protocol_and_none_gives_the_demonstration():
    full = config.load("ou_isir", {"data.path": "somewhere"})
    assert (full.heads.cnn.epochs, full.protocol.folds, full.protocol.per_view, full.data.size) == (50, 5, True, 100)
    assert config.load("ou_isir").heads.cnn.epochs < 50
    assert config.load("ou_isir", {"heads.cnn.epochs": "77"}).heads.cnn.epochs == 77


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("seed", "1e3", 1000),
        ("data.path", "2024", "2024"),
        ("data.views", "000,090", ("000", "090")),
        ("simulated.sequences", "('nm-01', 'bg-02')", ("nm-01", "bg-02")),
        ("heads.cnn.model.widths", "8,16", (8, 16)),
        ("heads.cnn.augment", "True", True),
        ("heads.cnn.learning_rate", "3e-4", 3e-4),
    ],
)
def test_overrides_are_read_as_typed(key, text, expected):
    assert config.load("ou_isir", {key: text})[key] == expected


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("ou_isir", {"data.pth": "x"}, "no key data.pth. Did you mean data.path?"),
        ("ou_isir", {"epochs": "3"}, "Did you mean heads.cnn.epochs?"),
        ("ou_isir", {"leak": "true"}, "no key leak"),
        ("ou_isir", {"seed": "1.5"}, "seed must be a whole number"),
        ("ou_isir", {"heads.cnn.augment": "maybe"}, "true or false"),
        ("ou_isir:fast", {}, "no size 'fast'"),
        ("configs/ou_isr.py", {}, "one of casia_"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(name, overrides, message):
    with pytest.raises(InputError, match=message):
        config.load(name, overrides)


def test_stages_run_in_the_order_written_and_not_the_alphabets():
    def scale(*, by=2):
        return fixed(lambda x: by * x)

    def add():
        return fixed(lambda x: x + 1)

    spec = parts.in_turn(z=parts.part(scale, by=10), a=parts.part(add))
    assert parts.build(spec).apply({}, 1) == 11
    assert parts.build(parts.from_plain(parts.to_plain(spec), {"scale": scale, "add": add})).apply({}, 1) == 11
    with pytest.raises(InputError, match="edited"):
        parts.from_plain(parts.to_plain(spec), {"scale": add, "add": add})
    with pytest.raises(InputError, match="--config"):
        parts.from_plain(parts.to_plain(spec), {})


def test_scikit_learn_settings_can_be_added_and_built_parts_are_refused():
    assert config.load("gei_classifiers", {"heads.svm.C": "2.5"}).heads.svm.C == 2.5
    with pytest.raises(InputError, match="part"):
        parts.part(stages.network, model=models.age_cnn())
    with pytest.raises(InputError, match="widths"):
        system.build_system(config.load("ou_isir", {"heads.cnn.model.widths": ""}))


def test_a_stored_config_can_name_only_parts():
    with pytest.raises(InputError, match=r"os\.system"):
        parts.from_plain({"part": "os.system", "command": "true"}, {})
    with pytest.raises(InputError, match="kernl"):
        parts.part(stages.kelm, kernl="rbf")


def test_a_part_can_replace_a_part_and_is_not_changed_by_later_overrides():
    head = parts.part(stages.knn, k=3)
    loaded = config.load("gei_classifiers", {"heads.kelm": head, "heads.kelm.k": "7"})
    assert (loaded.heads.kelm.part, loaded.heads.kelm.k, head.k) == (stages.knn, 7, 3)


def test_a_run_from_before_a_setting_existed_is_the_same_run_at_its_default(tmp_path):
    today = parts.to_plain(config.load("ou_mvlp_identity"))
    stored = json.loads(json.dumps(today))
    del stored["encoder"]["network"]["cohort"]
    files.write_json(tmp_path / runs.MANIFEST, {"format": 1, "config": stored, "data": ""})
    (tmp_path / runs.RESULTS).touch()
    runs.refuse_other(tmp_path, today)
    with pytest.raises(InputError, match="cohort is 0 there and 8 here"):
        runs.refuse_other(tmp_path, parts.to_plain(config.load("ou_mvlp_identity", {"encoder.network.cohort": 8})))


def test_flips_and_mirror_averaging_are_found_wherever_they_are_in_use():
    system.refuse_mirrors(config.load("ou_isir"))  # it lists a flip, and leaves it off
    system.refuse_mirrors(config.load("casia_b_cei", {"heads.cnn.mirror": False, "heads.cnn.augmentation.flip": False}))
    for name, overrides in ("casia_b_kelm", {}), ("casia_b_cei", {"heads.cnn.mirror": False}):
        with pytest.raises(InputError, match="mirror images"):
            system.refuse_mirrors(config.load(name, overrides))


def test_an_augmentation_that_would_not_be_used_is_refused_unless_it_is_turned_off_by_name():
    turn = {"heads.cnn.augmentation.degrees": "10"}
    for overrides in turn, {"heads.cnn.augmentation": parts.part(images.jitter, degrees=10.0)}:
        with pytest.raises(InputError, match=r"no effect while heads\.cnn\.augment is false"):
            config.load("ou_isir", overrides)
    for name, switch in ("ou_isir", {"heads.cnn.augment": "true"}), ("casia_b_cei", {"heads.cnn.augment": False}):
        assert config.load(name, turn | switch).heads.cnn.augmentation.degrees == 10
    assert parts.part(stages.network, model=parts.part(models.age_cnn), augmentation=parts.part(images.jitter)).augment


def test_no_compared_classifier_weighs_the_classes():
    settings = dict(flattened(config.load("gei_classifiers").heads))
    weighing = {key: value for key, value in settings.items() if "class_weight" in key}
    assert {"kelm.class_weight", "narrow.class_weights"} <= weighing.keys()
    assert not any(weighing.values())
