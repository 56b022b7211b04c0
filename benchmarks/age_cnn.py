"""The age CNN beside channels-last PyTorch: float32, batches of 32, Adam, one process and so one allocator.

    python benchmarks/age_cnn.py [--images 2048]

gaitjax is timed through its stage, so initial weights, shuffling and copying batches are all included.
"""

import argparse
from itertools import pairwise

import jax
import numpy as np
import torch
from timing import take_turns

from gaitjax import models, runtime
from gaitjax.stage import Examples
from gaitjax.stages.network import network

CLASSES, BATCH = 18, 32


def torch_model() -> torch.nn.Module:
    """The same network, with the same saving of pooling before the activation."""
    nn = torch.nn
    blocks = [
        layer
        for sizes in pairwise((1, 16, 32, 64, 256))
        for layer in (nn.Conv2d(*sizes, 3, padding=1), nn.MaxPool2d(2), nn.LeakyReLU(0.3, inplace=True))
    ]
    head = [nn.Flatten(), nn.Linear(6 * 6 * 256, 512), nn.LeakyReLU(0.3, inplace=True), nn.Linear(512, CLASSES)]
    return nn.Sequential(*blocks, *head).to(memory_format=torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2048)
    count = parser.parse_args().images
    runtime.configure()
    generator = np.random.default_rng(0)
    x, y = generator.integers(256, size=(count, 100, 100), dtype=np.uint8), generator.integers(CLASSES, size=count)

    examples, stage = Examples(x, y, y, CLASSES), network(model=models.age_cnn(), epochs=1)
    state = stage.fit(jax.random.key(0), examples, examples.take(slice(0)))

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # JAX's default on each
    model = torch_model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    images, labels = torch.from_numpy(x)[:, None].to(device), torch.from_numpy(y).to(device)

    def torch_logits(rows: torch.Tensor) -> torch.Tensor:
        return model((images[rows] / 255).to(memory_format=torch.channels_last))

    def torch_train() -> float:
        for rows in torch.randperm(count, device=device).split(BATCH):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(torch_logits(rows), labels[rows])
            loss.backward()
            optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def torch_predict() -> torch.Tensor:
        batches = torch.arange(count, device=device).split(BATCH if device == "cpu" else 32 * BATCH)
        return torch.cat([torch_logits(rows).softmax(1) for rows in batches]).cpu()

    work = {
        "training": (lambda: stage.fit(jax.random.key(0), examples, examples.take(slice(0))), torch_train),
        "inference": (lambda: stage.apply(state, x), torch_predict),
    }
    print(f"{jax.devices()[0].device_kind}, {count} images\n")
    print("| work | gaitjax, images/s | PyTorch, images/s | ratio |\n|---|---|---|---|")
    for name, (ours, peer) in work.items():
        seconds = take_turns({"ours": ours, "peer": peer})
        rates = count / seconds["ours"], count / seconds["peer"]
        print(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} | {rates[0] / rates[1]:.2f}x |")


if __name__ == "__main__":
    main()
