"""ResNet-18 and ResNet-34, with the names that timm and torchvision give their weights."""

import json
import pathlib

import huggingface_hub
import numpy as np
from PIL import Image, ImageOps

import chainer
import chainer.functions as F
import chainer.links as L

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
DEPTHS = {"resnet18": [2, 2, 2, 2], "resnet34": [3, 4, 6, 3]}


def convolution(inputs, outputs, ksize, stride=1):
    return L.Convolution2D(inputs, outputs, ksize, stride, ksize // 2, nobias=True)


def normalization(channels):
    return L.BatchNormalization(channels, eps=1e-5)  # PyTorch's; ours is 2e-5.


class Block(chainer.Chain):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.downsample = None
        with self.init_scope():
            self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), normalization(outputs)
            self.conv2, self.bn2 = convolution(outputs, outputs, 3), normalization(outputs)
            if stride > 1:
                self.downsample = chainer.Sequential(convolution(inputs, outputs, 1, stride), normalization(outputs))

    def forward(self, x):
        h = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(h + (x if self.downsample is None else self.downsample(x)))


def stage(inputs, outputs, depth):
    return chainer.Sequential(Block(inputs, outputs), *(Block(outputs, outputs) for _ in range(depth - 1)))


class ResNet(chainer.Chain):
    def __init__(self, depths, n_classes, width=64):
        super().__init__()
        with self.init_scope():
            self.conv1, self.bn1 = convolution(3, width, 7, 2), normalization(width)
            self.layer1 = stage(width, width, depths[0])
            self.layer2 = stage(width, 2 * width, depths[1])
            self.layer3 = stage(2 * width, 4 * width, depths[2])
            self.layer4 = stage(4 * width, 8 * width, depths[3])
            self.fc = L.Linear(8 * width, n_classes)

    def forward(self, x):
        # Batch normalization keeps the published statistics, which a few small batches would only spoil.
        with chainer.using_config("train", False):
            h = F.max_pooling_2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1, cover_all=False)
            h = self.layer4(self.layer3(self.layer2(self.layer1(h))))
        return self.fc(F.mean(h, axis=(2, 3)))


def find(name):
    """The folder of a model: ``name`` itself, or where the hub's model of that name is downloaded to."""
    if not pathlib.Path(name).is_dir():
        name = huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "*.safetensors*"])
    return pathlib.Path(name)


def load(folder):
    """The model and the configuration in a folder."""
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("architecture") not in DEPTHS:
        raise ValueError(f"{folder} holds a {config.get('architecture')}, but must hold one of {list(DEPTHS)}")
    with chainer.no_init():
        model = ResNet(DEPTHS[config["architecture"]], config["num_classes"], config["num_features"] // 8)
    chainer.serializers.load_pretrained(folder, model)
    return model, config


def read_image(path, config):
    """The middle of a picture, as the model expects it: (3, height, width), with the channels standardized."""
    settings = config["pretrained_cfg"]
    with Image.open(path) as image:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Converting it would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    bleed = (1 - settings["crop_pct"]) / 2
    image = ImageOps.fit(image.convert("RGB"), settings["input_size"][:0:-1], Image.Resampling.BICUBIC, bleed)
    pixels = (np.asarray(image) / 255 - settings["mean"]) / settings["std"]
    return pixels.transpose(2, 0, 1).astype(np.float32)
