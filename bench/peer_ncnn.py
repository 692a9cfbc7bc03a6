"""Inference in ncnn, in float32."""

import ncnn
import numpy as np
from worker import Runner, Task


def build(task: Task, setting: str) -> Runner:
    net = ncnn.Net()
    options = net.opt
    options.num_threads = task.threads
    options.use_vulkan_compute = options.use_bf16_storage = False
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
    options.use_winograd_convolution = setting == "Winograd"
    options.use_sgemm_convolution = setting != "direct"
    if net.load_param(task.file("param")) or net.load_model(task.file("bin")):
        raise RuntimeError("ncnn cannot load the model")
    planes = np.ascontiguousarray(np.load(task.file("npy"))[0].transpose(2, 0, 1))
    picture = ncnn.Mat(planes).clone()

    def step() -> ncnn.Mat:
        extractor = net.create_extractor()
        extractor.input("input", picture)
        return extractor.extract("output")[1]

    return Runner(step, output=np.array(step()).ravel().tolist())
