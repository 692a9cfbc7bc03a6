"""The script that `cnn predict` is timed against: `litert_predict.py MODEL PICTURE`."""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
entry = interpreter.get_input_details()[0]
picture = Image.open(sys.argv[2]).convert("L").resize((28, 28))
pixels = 1 - np.asarray(picture, np.float32) / 255
interpreter.set_tensor(entry["index"], pixels.reshape(entry["shape"]))
interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax())
