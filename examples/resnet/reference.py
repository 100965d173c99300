"""The same ResNet in PyTorch, for check.py and the benchmark."""

import json

import safetensors.torch
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x):
        h = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return h.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config["num_features"] // 8
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        for i, depth in enumerate({"resnet18": [2, 2, 2, 2], "resnet34": [3, 4, 6, 3]}[config["architecture"]]):
            stride, outputs = 2 if i else 1, width << i
            blocks = Block(outputs // stride, outputs, stride), *(Block(outputs, outputs, 1) for _ in range(depth - 1))
            self.add_module(f"layer{i + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(8 * width, config["num_classes"])

    def forward(self, x):
        h = torch.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        for i in 1, 2, 3, 4:
            h = self.get_submodule(f"layer{i}")(h)
        return self.fc(h.mean((2, 3)))


def load(folder):
    model = ResNet(json.loads((folder / "config.json").read_bytes()))
    model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    return model.eval()
