"""Fetching the publishers' ImageNet weights, and fitting them to a backbone."""

import hashlib
import urllib.request
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from gaitjax import files, full_disk, runtime
from gaitjax.errors import InputError
from gaitjax.models.backbones.layers import Convolution, Dense
from gaitjax.models.backbones.network import Backbone
from gaitjax.models.backbones.tensor_files import read_tensors
from gaitjax.models.functional import with_weights

_HUB_FILE = "model.safetensors"
_REPOSITORIES = {
    "vgg16": "timm/vgg16.tv_in1k",
    "vgg19": "timm/vgg19.tv_in1k",
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
}
_URLS = {
    "alexnet": "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
    "squeezenet": "https://download.pytorch.org/models/squeezenet1_1-b8a52dc0.pth",
}
# timm's VGG holds torchvision's weights, with the dense layers renamed and shaped as convolutions.
_TIMM_VGG = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3", "head.fc": "classifier.6"}
_TIMEOUT_SECONDS = 30


def pretrained(name: str, shape: tuple[int, int], file: str = "") -> dict[str, Any]:
    """ImageNet weights for `backbone(name, shape, ...)`, as its pure dict with every key as text.

    They come from `file` (.safetensors or .pth), or else from the publisher, once.
    """
    return _weights(name, nnx.eval_shape(lambda: Backbone(name, shape, nnx.Rngs(0))), file)


def imagenet_logits(name: str, x: Float[Array, "batch height width 3"], file: str = "") -> Float[Array, "batch 1000"]:
    """What the whole published network makes of RGB images in [0, 1]."""
    build = partial(Backbone, name, (x.shape[1], x.shape[2]), classify=True)
    weights = _weights(name, nnx.eval_shape(lambda: build(nnx.Rngs(0))), file)
    return jax.jit(lambda weights, x: with_weights(build, weights)(x))(weights, x)


def _weights(name: str, network: Backbone, file: str) -> dict[str, Any]:
    path = Path(file).expanduser() if file else _fetch(name)
    try:
        return _convert(network, read_tensors(path))
    except InputError as error:
        raise InputError(f"{path} does not hold the weights of {name}: {error}. {_remedy(name)}") from None


def _convert(network: Backbone, tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    unused = {}
    for key, tensor in tensors.items():
        layer, _, part = key.rpartition(".")
        if layer in _TIMM_VGG and tensor.ndim == 4:
            tensor = tensor.reshape(len(tensor), -1)
        unused[f"{_TIMM_VGG[layer]}.{part}" if layer in _TIMM_VGG else key] = tensor

    def take(key: str, *shape: int) -> np.ndarray:
        if key not in unused:
            raise InputError(f"it has no {key}")
        if unused[key].shape != shape:
            raise InputError(f"its {key} has shape {unused[key].shape}, not {shape}")
        return unused.pop(key).astype(np.float32, copy=False)

    weights = {
        (*map(str, path), part): np.ascontiguousarray(array)
        for path, layer in nnx.iter_modules(network)
        if isinstance(layer, Convolution | Dense)
        for part, array in layer.read(take).items()
    }
    # A deeper network of the same family has every layer of this one.
    if extra := [key for key in unused if not key.startswith("classifier.") and "num_batches" not in key]:
        raise InputError(f"it also has {extra[0]}")
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError("some of its values are not finite")
    return nnx.traversals.unflatten_mapping(weights)


def _fetch(name: str) -> Path:
    try:
        if name in _URLS:
            return _download(_URLS[name])
        return Path(huggingface_hub.hf_hub_download(_REPOSITORIES[name], _HUB_FILE))
    except full_disk.NoRoomError:
        raise
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"The ImageNet weights of {name} could not be fetched: {cause}. {_remedy(name)}") from None


def _download(url: str) -> Path:
    """torchvision ends a file's name with the start of its SHA-256."""
    path = runtime.cache_folder() / "weights" / url.rpartition("/")[2]
    with files.holding(path.parent):
        if not path.exists():
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                content = response.read()
            if not hashlib.sha256(content).hexdigest().startswith(path.stem.rpartition("-")[2]):
                raise InputError("what arrived does not have the hash in the file's name")
            with files.replacing(path) as draft:
                draft.write_bytes(content)
    return path


def _remedy(name: str) -> str:
    url = _URLS.get(name) or f"https://huggingface.co/{_REPOSITORIES[name]}/resolve/main/{_HUB_FILE}"
    return f"Download {url} and name that file in the stage's `weights` setting."
