"""MVX-Net's image network: a Caffe-style ResNet and a feature pyramid."""

from typing import Self

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.support.settings import Settings


class ImageSettings(Settings):
    size: tuple[PositiveInt, PositiveInt] = (1280, 384)  # an image is scaled to fit this
    width: int = Field(64, ge=1)  # of the stem
    blocks: tuple[PositiveInt, ...] = Field((3, 4, 6, 3), min_length=1, max_length=4)
    pyramid_channels: int = Field(256, ge=1)
    # For weights that were trained on images before: fix the stem, stage 1 and the batch norms.
    frozen: bool = True


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        # Caffe strides in the first convolution, and torchvision in the second.
        self.conv1, self.bn1 = _conv_and_norm(inputs, width, 1, stride)
        self.conv2, self.bn2 = _conv_and_norm(width, width, 3)
        self.conv3, self.bn3 = _conv_and_norm(width, 4 * width, 1)
        reshapes = stride > 1 or inputs != 4 * width
        self.downsample = nn.Sequential(
            *_conv_and_norm(inputs, 4 * width, 1, stride) if reshapes else ()
        )

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())).relu_()
        return (self.bn3(self.conv3(inner)) + self.downsample(maps)).relu_()


class ImageBranch(nn.Module):
    def __init__(self, settings: ImageSettings) -> None:
        super().__init__()
        self.frozen, channels = settings.frozen, settings.width
        self.stem = nn.Sequential(
            *_conv_and_norm(3, channels, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        )
        self.stages, self.laterals, self.outputs = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        pyramid = settings.pyramid_channels
        for index, count in enumerate(settings.blocks):
            width = settings.width << index
            first = _Bottleneck(channels, width, 2 if index else 1)
            channels = 4 * width
            others = [_Bottleneck(channels, width, 1) for _ in range(count - 1)]
            self.stages.append(nn.Sequential(first, *others))
            self.laterals.append(nn.Sequential(*_conv_and_norm(channels, pyramid, 1)))
            self.outputs.append(nn.Sequential(*_conv_and_norm(pyramid, pyramid, 3)))
        if self.frozen:
            for part in (self.stem, self.stages[0], *_norms(self)):
                part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            for norm in (*_norms(self.stem), *_norms(self.stages)):
                norm.eval()
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        """From `(B, 3, H, W)` to one map for each stage, at strides 4, 8, ..., and one more."""
        maps, levels = self.stem(images), []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            maps = stage(maps)
            levels.append(lateral(maps))
        for k in reversed(range(len(levels) - 1)):
            levels[k] = levels[k] + functional.interpolate(levels[k + 1], levels[k].shape[2:])
        levels = [output(level) for output, level in zip(self.outputs, levels, strict=True)]
        return [*levels, levels[-1][:, :, ::2, ::2]]


def _conv_and_norm(
    inputs: int, outputs: int, size: int, stride: int = 1
) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def _norms(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]
