"""Run in the `peers` environment as `timm_logits.py NAME WEIGHTS PIXELS OUT`: saves timm's logits
for pixels from 0 to 1."""

import sys

import numpy as np
import timm
import torch

name, weights, pixels, out = sys.argv[1:]
model = timm.create_model(name, checkpoint_path=weights).eval()
mean, deviation = (np.array(model.pretrained_cfg[key], np.float32) for key in ("mean", "std"))
with torch.no_grad():
    logits = model(torch.from_numpy((np.load(pixels) - mean) / deviation).permute(0, 3, 1, 2))
np.save(out, logits.numpy())
