"""What is compared, with whom, and how much faster cnn aims to be."""

from dataclasses import dataclass

PYTORCH = "PyTorch"
TENSORFLOW = "TensorFlow"
ONNX_RUNTIME = "ONNX Runtime"
LITERT = "LiteRT"
NCNN = "ncnn"
LITERT_SCRIPT = "Python on LiteRT"
ONE_THREAD = "cnn on 1 thread"


@dataclass(frozen=True)
class Goal:
    """cnn against the best of `peers`. With `memory`, the ratio is their peak over ours."""

    ratio: float
    peers: tuple[str, ...]
    memory: bool = False


@dataclass(frozen=True)
class Row:
    job: str  # train, infer or predict
    net: str
    batch: int
    threads: int
    goals: tuple[Goal, ...]

    @property
    def name(self) -> str:
        return f"{self.job}-{self.net}-b{self.batch}-t{self.threads}"

    @property
    def title(self) -> str:
        if self.job == "predict":
            return "predict one digit, start to exit"
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{self.job} {self.net}, batch {self.batch}, {threads}"

    @property
    def peers(self) -> list[str]:
        return list(dict.fromkeys(peer for goal in self.goals for peer in goal.peers))


def all_rows(threads: int) -> list[Row]:
    trainers = (PYTORCH, TENSORFLOW)
    scaling = (Goal(0.9 * threads, (ONE_THREAD,)),) if threads > 1 else ()
    training = [
        ("mnist", 30, (Goal(3, trainers), Goal(3, (PYTORCH,), memory=True), *scaling)),
        ("mnist", 128, (Goal(3, trainers),)),
        ("lenet", 64, (Goal(2.5, trainers),)),
        ("vgg-small", 8, (Goal(3, trainers), Goal(2, (PYTORCH,), memory=True), *scaling)),
        ("resnet8", 64, (Goal(1.7, trainers),)),
    ]
    inference = {
        "mnist": (Goal(1.3, (ONNX_RUNTIME, LITERT, NCNN)),),
        "vgg-small": (Goal(2, (ONNX_RUNTIME, LITERT)), Goal(1, (NCNN,))),
        "mobilenet-v1": (Goal(0.9, (LITERT,)),),
        "mobilenet-v2": (Goal(0.9, (LITERT,)),),
        "mnist-int8": (Goal(1.2, (LITERT,)),),
        "mobilenet-v1-int8": (Goal(0.9, (LITERT,)),),
    }
    rows = [Row("train", net, batch, threads, goals) for net, batch, goals in training]
    for net, goals in inference.items():
        rows += [Row("infer", net, 1, count, goals) for count in sorted({1, threads})]
    return [*rows, Row("predict", "mnist", 1, threads, (Goal(10, (LITERT_SCRIPT,)),))]
