"""Identity from single 32x32 silhouettes with a deep CNN (Sayed 2018, doi 10.3923/jai.2018.30.38).

    python -m gaitjax.main --config=configs/casia_b_cnn.py:cpu --config.data.path=CASIA-B

The CNN learns to tell the training people apart, and its last hidden layer then matches unseen people across views.
The paper's softmax can name only people that it was trained on, so its figure needs another split:

    :by_frame  half of each walk's frames train, and the others test
    :by_walk   half of the walks train, and the others test
    :cpu       half the widths, and fewer frames and epochs; also :cpu_by_frame and :cpu_by_walk
    :quick     a small network on few people; also :quick_by_frame and :quick_by_walk
"""

from ml_collections import ConfigDict

from gaitjax import images, models, stages
from gaitjax.config import Ablations, base, check_size
from gaitjax.parts import in_turn, part, side_by_side


def get_config(size: str = "") -> ConfigDict:
    splits = [f"{stem}by_{unit}" for stem in ("", "cpu_", "quick_") for unit in ("frame", "walk")]
    check_size(size, "cpu", "quick", *splits)
    size, _, unit = size.replace("_", "").partition("by")
    config = base("casia_b_cnn", task="identity")
    config.data.min_frames = 1
    config.images.update(kind="frames", size=32, frames=32)
    cnn = part(
        stages.network,
        model=part(models.silhouette_cnn),
        epochs=40,
        batch_size=64,
        optimizer="muon",
        learning_rate=3e-3,
        schedule="cosine",
        class_weights=False,
        augment=True,
        augmentation=part(images.jitter, degrees=0.0, zoom=0.0, shift=0.0),
    )
    config.simulated.update(people=30, views=("054", "090", "126"), sequences=("nm-01", "nm-02", "bg-01", "cl-01"))
    small = {"model": {"widths": (16, 32, 64, 128)}, "epochs": 6}
    if unit:
        config.protocol.update(split=unit, test_share=0.5, validation_share=0.02)
        config.heads = side_by_side(cnn=cnn)
        config.demonstration = {"images": {"frames": 16}, "heads": {"cnn": small}}
    else:
        cnn.output = "features"
        config.protocol.update(test_share=0.4, validation_share=0.0)
        config.encoder = in_turn(cnn=cnn)
        config.heads = side_by_side(nearest=part(stages.knn, k=1, metric="cosine"))
        config.demonstration = {"images": {"frames": 16}, "encoder": {"cnn": small}}

    if size == "cpu":
        config.images.frames = 8
        cnn.update(small)
    elif size == "quick":
        config.data.people, config.simulated.people, config.images.frames = 12, 12, 8
        cnn.model.update(widths=(8, 16, 32), depth=1, hidden=(64,))
        cnn.update(epochs=15, optimizer="adam")
    if size:
        config.demonstration = {}
    return config


def get_ablations(config: ConfigDict) -> Ablations:
    cnn = "encoder.cnn" if "cnn" in config.encoder else "heads.cnn"
    return {"loss": {"mse": {f"{cnn}.loss": "mse"}}, "flips": {"off": {f"{cnn}.augment": False}}}
