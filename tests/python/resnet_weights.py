"""Writes safetensors files of small ResNets with random weights."""

import json

import numpy as np


def make_resnet(widths=(8, 8, 16, 32), classes=5):
    """One basic block a stage, under torchvision's names."""
    generator = np.random.default_rng(1)
    weights = {}

    def add_unit(convolution, norm, inputs, outputs, side):
        filters = generator.normal(size=(outputs, inputs, side, side))
        weights[f"{convolution}.weight"] = filters / np.sqrt(inputs * side * side)
        for part, centre in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            weights[f"{norm}.{part}"] = centre + generator.uniform(-0.1, 0.1, outputs)

    add_unit("conv1", "bn1", 3, widths[0], 7)
    for stage, (before, width) in enumerate(zip(widths[:1] + widths, widths, strict=False), 1):
        block = f"layer{stage}.0"
        add_unit(f"{block}.conv1", f"{block}.bn1", before, width, 3)
        add_unit(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if stage > 1:
            add_unit(f"{block}.downsample.0", f"{block}.downsample.1", before, width, 1)
    weights["fc.weight"] = generator.normal(size=(classes, widths[-1]))
    weights["fc.bias"] = generator.normal(size=classes)
    return weights


def write_safetensors(path, weights):
    header, data = {}, bytearray()
    for name, value in weights.items():
        start = len(data)
        data += value.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path
