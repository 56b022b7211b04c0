"""PyTorch's side of the backbone tests. Run as a script, it writes the outputs that the tests use without PyTorch.

pip install torchvision timm && python tests/backbone_references.py
"""

import io
import json
import math
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_suffix(".npz")
# VGG-19 gets a map wider than the 7x7 that its first dense layer takes, and the others a smaller one.
SHAPES = {
    "alexnet": (96, 66),
    "vgg16": (96, 66),
    "vgg19": (32, 260),
    "squeezenet": (64, 44),
    "mobilenet_v2": (64, 44),
    "efficientnet_b0": (96, 66),
}
KEPT = np.s_[:, ::8]
SMALL_TENSORS = {"matrix": np.arange(12.0).reshape(3, 4).T, "tail": np.arange(5.0, 12.0), "count": np.array(7)}


def images(shape):
    """Noise, and darker noise, so that the two differ in their means as well."""
    return (np.random.RandomState(0).rand(2, *shape, 3) ** np.array([1, 4]).reshape(2, 1, 1, 1)).astype(np.float32)


def seeded_weights(layout):
    """Values for a state dict of these shapes that keep activations near 1. A short run of them is repeated."""
    generator, weights = np.random.RandomState(0), {}
    for key, shape in layout.items():
        values = generator.uniform(-1, 1, min(math.prod(shape), 100_003)).astype(np.float32)
        if len(shape) > 1:
            values = (values - values.mean()) * np.float32((6 / math.prod(shape[1:])) ** 0.5)
        else:
            values = 1 + values / 2 if key.endswith(("weight", "running_var")) else values / 16
        weights[key] = np.resize(values, shape)
    return weights


def torch_model(name):
    """The publisher's own network, with seeded weights. VGG is torchvision's, which timm's is a copy of."""
    import timm
    import torch
    import torchvision

    if name in ("mobilenet_v2", "efficientnet_b0"):
        model = timm.create_model(name.replace("_v2", "v2_100"))
    else:
        with torch.device("meta"):
            model = torchvision.models.get_model(name.replace("squeezenet", "squeezenet1_1"))
    weights = seeded_weights(layout_of(model))
    model.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()}, assign=True)
    return model.eval()


def layout_of(model):
    return {key: list(tensor.shape) for key, tensor in model.state_dict().items()}


def torch_outputs(model, x):
    """Features and logits. The features are what the last layer with weights is given, averaged over any map."""
    import torch
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    given, last = [], [module for module in model.modules() if hasattr(module, "weight")][-1]
    x = (torch.from_numpy(x) - torch.tensor(IMAGENET_DEFAULT_MEAN)) / torch.tensor(IMAGENET_DEFAULT_STD)
    with last.register_forward_pre_hook(lambda _, inputs: given.extend(inputs)):
        logits = model(x.permute(0, 3, 1, 2))
    return given[0].reshape(*given[0].shape[:2], -1).mean(2), logits


def main():
    import torch

    arrays = {}
    for name, shape in SHAPES.items():
        model = torch_model(name)
        features, logits = (output.detach().numpy()[KEPT] for output in torch_outputs(model, images(shape)))
        arrays |= {
            f"{name}.layout": json.dumps(layout_of(model)),
            f"{name}.features": features,
            f"{name}.logits": logits,
        }
    shared = torch.arange(12.0)
    small = {"matrix": shared.reshape(3, 4).T, "tail": torch.nn.Parameter(shared[5:]), "count": torch.tensor(7)}
    for form in "zip", "legacy":
        torch.save(small, file := io.BytesIO(), _use_new_zipfile_serialization=form == "zip")
        arrays[form] = np.frombuffer(file.getvalue(), np.uint8)
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    main()
