"""The backbones beside timm's and torchvision's: float32, channels last, frozen batch norm, one process.

    pip install torchvision timm
    KMP_BLOCKTIME=50 python benchmarks/backbones.py [--names vgg16 ...] [--size 96 66] [--batch 32]

Both sides run from the image to the feature vector with the published architecture. Training is the gradient of
every weight, without the optimiser's step. KMP_BLOCKTIME stops the idle threads of some PyTorch builds from
spinning through the other side's turn.
"""

import argparse
import math
import time
import timeit
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import timm
import torch
import torchvision
from flax import nnx
from jax.sharding import NamedSharding, PartitionSpec
from timing import take_turns

from gaitjax import runtime
from gaitjax.models import backbones, sharding

TURN_SECONDS = 0.15
Work = dict[str, Callable[[], object]]


def torch_work(name: str, x: np.ndarray) -> Work:
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    if name in ("mobilenet_v2", "efficientnet_b0"):
        model = timm.create_model(name.replace("_v2", "v2_100"), num_classes=0)
    elif name == "squeezenet":
        model = torchvision.models.squeezenet1_1()
        model.classifier = model.classifier[-1]
    else:
        model = torchvision.models.get_model(name)
        del model.classifier[-1]
    model = model.eval().to(device, memory_format=torch.channels_last)
    images = torch.from_numpy(x).permute(0, 3, 1, 2).to(device)

    def train() -> torch.Tensor:
        model.zero_grad()
        model(images).square().mean().backward()
        return next(model.parameters()).grad.cpu()

    return {"forward": torch.inference_mode()(lambda: model(images).cpu()), "training": train}


def our_work(name: str, x: np.ndarray) -> tuple[Work, dict[str, float]]:
    """The compiled programs, and the seconds that each took to trace and compile."""
    graph, shapes = nnx.split(nnx.eval_shape(lambda: backbones.backbone(name, x.shape[1:3], nnx.Rngs(0))))
    generator, mesh = np.random.default_rng(0), sharding.mesh_for(len(x))

    def drawn(array: jax.ShapeDtypeStruct) -> np.ndarray:
        return generator.standard_normal(array.shape, np.float32) / np.float32(np.prod(array.shape[:-1]) ** 0.5)

    state = jax.device_put(jax.tree.map(drawn, shapes), sharding.placement(mesh, shapes))
    images = jax.device_put(x, NamedSharding(mesh, PartitionSpec(sharding.AXIS)))

    def features(state: nnx.State, x: jax.Array) -> jax.Array:
        return nnx.merge(graph, state)(x)

    functions = {"forward": features, "training": jax.grad(lambda state, x: (features(state, x) ** 2).mean())}
    work, seconds = {}, {}
    for kind, function in functions.items():
        start = time.perf_counter()
        with jax.set_mesh(mesh):
            program = jax.jit(function).lower(state, images).compile()
        seconds[kind] = time.perf_counter() - start
        work[kind] = lambda program=program: jax.block_until_ready(program(state, images))
    return work, seconds


def seconds_a_call(ours: Callable[[], object], peer: Callable[[], object], rounds: int) -> list[float]:
    """A turn is several calls where one is brief, so that waking the threads does not count for much."""
    calls = math.ceil(TURN_SECONDS / min(timeit.repeat(ours, number=1, repeat=2)))
    turns = {name: partial(timeit.timeit, work, number=calls) for name, work in (("ours", ours), ("peer", peer))}
    return [seconds / calls for seconds in take_turns(turns, rounds).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", choices=backbones.NAMES, default=backbones.NAMES)
    parser.add_argument("--size", nargs=2, type=int, default=(96, 66))
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    runtime.configure()
    jax.config.update("jax_enable_compilation_cache", False)
    torch.backends.cudnn.benchmark = True
    x = np.random.default_rng(0).random((options.batch, *options.size, 3), np.float32)

    print(f"{jax.devices()[0].device_kind}, batches of {x.shape}\n")
    print("| network | work | gaitjax, images/s | PyTorch, images/s | ratio | compiling, s |")
    print("|---|---|---|---|---|---|")
    for name in options.names:
        (ours, compiling), peer = our_work(name, x), torch_work(name, x)
        for kind in ours:
            rate, theirs = (len(x) / seconds for seconds in seconds_a_call(ours[kind], peer[kind], options.rounds))
            print(f"| {name} | {kind} | {rate:,.1f} | {theirs:,.1f} | {rate / theirs:.2f}x | {compiling[kind]:.1f} |")


if __name__ == "__main__":
    main()
