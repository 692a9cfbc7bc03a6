"""Inference in LiteRT, with XNNPACK."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from worker import Runner, Task


def build(task: Task, setting: str) -> Runner:
    interpreter = Interpreter(task.file("tflite"), num_threads=task.threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(task.file("npy")))
    interpreter.invoke()
    output = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    return Runner(interpreter.invoke, output=output.ravel().tolist())
