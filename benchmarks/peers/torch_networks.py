"""The age CNN, the backbones and the strip network in channels-last PyTorch."""

from collections.abc import Callable
from itertools import pairwise

import inputs
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True


def age_model() -> nn.Module:
    """With the same saving of pooling before the activation."""
    blocks = [
        layer
        for sizes in pairwise((1, 16, 32, 64, 256))
        for layer in (nn.Conv2d(*sizes, 3, padding=1), nn.MaxPool2d(2), nn.LeakyReLU(0.3, inplace=True))
    ]
    head = [nn.Flatten(), nn.Linear(6 * 6 * 256, 512), nn.LeakyReLU(0.3, inplace=True)]
    return nn.Sequential(*blocks, *head, nn.Linear(512, inputs.AGE_GROUPS))


def age_cnn(count: int, training: bool) -> Callable:
    """Training is one epoch of Adam from new weights."""
    x, y = (torch.from_numpy(each).to(DEVICE) for each in inputs.grey_images(count))
    trained = _placed(age_model())

    def logits(model: nn.Module, images: Tensor) -> Tensor:
        with _precision():
            return model((images[:, None] / 255).to(memory_format=torch.channels_last))

    def train() -> int:
        model = _placed(age_model())
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        for rows in torch.randperm(count, device=DEVICE).split(inputs.BATCH):
            optimizer.zero_grad()
            functional.cross_entropy(logits(model, x[rows]), y[rows]).backward()
            optimizer.step()
        return _finished(model)

    @torch.inference_mode()
    def predict() -> int:
        batches = x.split(inputs.BATCH if DEVICE == "cpu" else 8 * inputs.BATCH)
        torch.cat([logits(trained, images).softmax(1) for images in batches]).cpu()
        return _finished(trained)

    return train if training else predict


def backbone_model(name: str) -> nn.Module:
    """As timm or torchvision publishes it, up to the features."""
    import timm
    import torchvision

    if name in ("mobilenet_v2", "efficientnet_b0"):
        return timm.create_model(name.replace("_v2", "v2_100"), num_classes=0).eval()
    model = torchvision.models.get_model(name.replace("squeezenet", "squeezenet1_1"))
    if name == "squeezenet":
        model.classifier = model.classifier[-1]
    else:
        del model.classifier[-1]
    return model.eval()


def backbone(name: str, shape: tuple[int, ...], training: bool) -> Callable:
    """Training is the gradient of every weight. Batch norm is frozen, and for inference folded into the kernels."""
    model = backbone_model(name)
    for block in () if training else list(model.modules()):
        for (first, convolution), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(norm, nn.BatchNorm2d):  # timm's holds the activation too
                setattr(block, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(block, second, norm.act)
    model = _placed(model)
    batches = torch.from_numpy(inputs.colour_batches(shape)).permute(0, 1, 4, 2, 3).to(DEVICE)

    def run() -> None:
        for images in batches:
            with torch.inference_mode(not training), _precision():
                features = model(images)
            if training:
                model.zero_grad()
                features.square().mean().backward()
        _finished(model)

    return run


class StripNet(nn.Module):
    """`gaitjax.models.strip_net()`, from cycles of (batch, 32, 64, 44) zeros and ones."""

    def __init__(self) -> None:
        super().__init__()
        self.frames, self.energies = nn.Conv2d(2, 64, 8, 4, 2), nn.Conv2d(2, 64, 8, 4, 2)
        self.places = nn.Parameter(torch.zeros(16, 11, 64).permute(2, 0, 1))
        self.join, self.around = nn.Conv2d(128, 96, 1), nn.Conv2d(96, 96, 3, padding=1)
        self.within, self.widen = nn.Conv2d(96, 96, 1), nn.Conv2d(96, 192, 1)
        self.strips = nn.Parameter(torch.randn(16, 192, 128) / 192**0.5)

    def forward(self, cycles: Tensor) -> Tensor:
        pairs = torch.stack([cycles[:, 1:28:2], cycles[:, 3:30:2]], dim=-1).flatten(0, 1).permute(0, 3, 1, 2)
        responses = self.frames(pairs - 0.5).permute(0, 2, 3, 1).unflatten(0, (len(cycles), -1))
        # Pooling is PyTorch's fastest way to a maximum and its gradient.
        strongest = functional.max_pool2d(responses.flatten(2, 3).permute(0, 3, 1, 2), (responses.shape[1], 1))
        strongest = strongest[:, :, 0].unflatten(2, responses.shape[2:4])
        shape = cycles.sum(1, dtype=torch.uint8) / 32
        motion = (cycles[:, 1:] ^ cycles[:, :-1]).sum(1, dtype=torch.uint8) / 31
        energies = torch.stack([shape - 0.5, 2 * motion.sqrt() - 0.3], dim=-1).permute(0, 3, 1, 2)
        x = self.join(torch.cat([strongest + self.places, self.energies(energies)], dim=1).relu_())
        x = x + self.within(self.around(x.relu()).relu_())
        x = self.widen(x.relu()).relu_().permute(2, 0, 3, 1)
        return functional.normalize((x.mean(2) + x.amax(2)) @ self.strips, dim=2)


def strip_network(count: int, training: bool) -> Callable:
    """`count` steps of the same losses with Muon, or the embeddings of `count` walks and their mirror images."""
    clips, person = (
        torch.from_numpy(each).to(DEVICE) for each in inputs.clips(inputs.PEOPLE * 8 if training else count)
    )
    trained = _placed(StripNet())

    def train() -> int:
        model, centres = _placed(StripNet()), nn.Parameter(torch.randn(16, 128, inputs.PEOPLE, device=DEVICE))
        matrices = [model.strips, *(layer.weight for layer in model.children())]
        others = [centres, model.places, *(layer.bias for layer in model.children())]
        adam, momenta = torch.optim.AdamW(others, 2e-3, fused=True), list(map(torch.zeros_like, matrices))
        for _ in range(count):
            rows = (8 * torch.randperm(inputs.PEOPLE)[:16, None] + torch.rand(16, 8).argsort()[:, :4]).ravel()
            starts = torch.randint(clips.shape[1] - 31, rows.shape).tolist()
            cycles = [clips[row, start : start + 32] for row, start in zip(rows.tolist(), starts, strict=True)]
            with _precision():
                parts = model(torch.stack([each.flip(2) if torch.rand(()) < 0.5 else each for each in cycles]))
            model.zero_grad()
            adam.zero_grad()
            _identity_loss(parts.float(), centres, person[rows]).backward()
            adam.step()
            _muon_step(matrices, momenta)
        return _finished(model)

    @torch.inference_mode()
    def embed() -> int:
        found = []
        for walks in clips.split(4 if DEVICE == "cpu" else 32):
            cycles = torch.stack([walks[:, start : start + 32] for start in (0, 21, 43, 64)], dim=1)
            with _precision():
                parts = trained(torch.cat([cycles, cycles.flip(4)], dim=1).flatten(0, 1))
            found.append(functional.normalize(parts.unflatten(1, (len(walks), -1)).mean(2), dim=2))
        torch.cat(found, dim=1).cpu()
        return _finished(trained)

    return train if training else embed


def operations(build: Callable[[], nn.Module], shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> int:
    """The multiplications and additions in the products and convolutions of one forward pass."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        build()(torch.zeros(shape, dtype=dtype))
    return counter.get_total_flops()


def _identity_loss(parts: Tensor, centres: Tensor, person: Tensor) -> Tensor:
    same, logits = person[:, None] == person, parts @ parts.mT / 0.05
    others = logits.masked_fill(same, -torch.inf).logsumexp(2, keepdim=True)
    pairs = same.clone().fill_diagonal_(False)
    contrast = (functional.softplus(others - logits) * pairs).sum((1, 2)).mean() / pairs.sum()
    standard = (parts - parts.mean(1, keepdim=True)) * (parts.var(1, correction=0, keepdim=True) + 1e-5).rsqrt()
    scores = 16 * functional.normalize(standard, dim=2) @ functional.normalize(centres, dim=1)
    return contrast + functional.cross_entropy(scores.flatten(0, 1), person.repeat(len(parts)), label_smoothing=0.1)


@torch.no_grad()
def _muon_step(weights: list[Tensor], momenta: list[Tensor], rate: float = 7e-3) -> None:
    """`torch.optim.Muon` takes neither convolutions nor stacks of matrices."""
    for weight, momentum in zip(weights, momenta, strict=True):
        step = weight.grad.lerp(momentum.lerp_(weight.grad, 0.05), 0.95)
        x = step.flatten(1)[None] if step.ndim == 4 else step
        x = x.mT if (tall := x.shape[1] > x.shape[2]) else x
        x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-8)
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        step = (x.mT if tall else x).reshape(weight.shape)
        weight.mul_(1 - rate / 2).sub_(step, alpha=0.2 * rate * x.shape[2] ** 0.5)


def _placed(model: nn.Module) -> nn.Module:
    return model.to(DEVICE, memory_format=torch.channels_last)


def _precision() -> torch.autocast:
    """gaitjax's own: bfloat16 on an accelerator, and float32 on a CPU."""
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE != "cpu")


def _finished(model: nn.Module) -> int:
    torch.get_device_module(DEVICE).synchronize()
    return sum(weight.numel() for weight in model.parameters())
