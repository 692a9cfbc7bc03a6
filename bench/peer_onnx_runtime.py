"""Inference in ONNX Runtime, with its input and output bound beforehand."""

import numpy as np
import onnxruntime
from worker import Runner, Task


def build(task: Task, setting: str) -> Runner:
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = task.threads
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if setting == "blocked layout" else levels.ORT_ENABLE_EXTENDED
    )
    session = onnxruntime.InferenceSession(task.file("onnx"), options, ["CPUExecutionProvider"])
    picture = np.ascontiguousarray(np.load(task.file("npy")).transpose(0, 3, 1, 2))
    binding = session.io_binding()
    binding.bind_cpu_input("input", picture)
    binding.bind_output("output")
    session.run_with_iobinding(binding)
    output = binding.copy_outputs_to_cpu()[0]
    return Runner(lambda: session.run_with_iobinding(binding), output=output.ravel().tolist())
