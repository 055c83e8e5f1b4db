"""A graph as an ONNX file, and that file checked against torch. It needs the `onnx` extra."""

import json
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch

from raypipe.runs import RunFailed
from raypipe.takeaway.graphs import Graph
from renderers.errors import InputError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read as onnxruntime loads
try:
    import onnxruntime
    import onnxscript
except ImportError as error:
    raise InputError(f"Export needs raypipe's onnx extra ({error}). In its checkout: pip install '.[onnx]'") from error

OPSET = 18
ONE_FILE_BYTES = 1536 * 2**20  # of weights; with the graph, a file must stay under protobuf's 2 GiB
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 12)

logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that we do not use


def write_onnx(graph: Graph, file: Path) -> None:
    """Weights that are too large for it go beside the file, under its name with `.data` added."""
    inputs = graph.examples(TRACED_BATCH, seed=0)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                inputs,
                input_names=list(graph.description["inputs"]),
                output_names=list(graph.description["outputs"]),
                dynamic_shapes=[{0: "batch"} for _ in inputs],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RunFailed(f"torch cannot write this model as ONNX ({cause}). Use it through raypipe.load.") from error
    assert program is not None
    for node in onnxscript.ir.traversal.RecursiveGraphIterator(program.model.graph):
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({key: json.dumps(value) for key, value in graph.description.items()})
    program.save(file, external_data=sum(tensor.nbytes for tensor in graph.state_dict().values()) > ONE_FILE_BYTES)


def check_onnx(graph: Graph, file: Path) -> float:
    """The largest difference in a probability, on other inputs and batch sizes than were traced."""
    largest, session = 0.0, None
    for count in CHECKED_BATCHES:
        inputs = graph.examples(count, seed=count)
        feed = {name: tensor.numpy() for name, tensor in zip(graph.description["inputs"], inputs, strict=True)}
        try:
            session = session or _session(file)
            found = session.run(None, feed)
        except Exception as error:  # onnxruntime's kinds share no other base
            raise RunFailed(f"onnxruntime cannot run the model ({error}). Use it through raypipe.load.") from error
        with torch.no_grad():
            expected = [tensor.numpy() for tensor in graph(*inputs)]
            if [x.shape for x in found] != [x.shape for x in expected] or not graph.agrees(inputs, expected, found):
                raise RunFailed(
                    f"The ONNX model and torch differ on a batch of {count}, so nothing was exported. "
                    "Upgrade onnxscript and onnxruntime, or use the model through raypipe.load."
                )
        largest = max(largest, float(np.abs(found[0] - expected[0]).max()))
    return largest


def _session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
