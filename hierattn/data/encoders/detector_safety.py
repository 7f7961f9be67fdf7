"""A SavedModel is a program, so a detector that does more than arithmetic is loaded only if the user trusts it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hierattn.config.encoders import ObjectEncoder
from hierattn.config.schema import Data
from hierattn.system.console import listing
from hierattn.system.errors import UserError
from hierattn.system.runtime import quiet_stderr

#: Arithmetic, control flow and variables: nothing that reaches a file, the network or Python.
HARMLESS = frozenset(
    """Abs Add AddN AddV2 All Any ArgMax ArgMin Assert AssignVariableOp AvgPool BatchMatMulV2 BiasAdd
    BroadcastArgs BroadcastTo Cast Ceil ClipByValue CombinedNonMaxSuppression ConcatV2 Const Conv2D
    CropAndResize Cumsum DivNoNan Einsum EnsureShape Equal Exp ExpandDims Fill Floor FloorDiv FloorMod
    FusedBatchNormV3 GatherNd GatherV2 Greater GreaterEqual Identity IdentityN If Less LessEqual Log LogicalAnd
    LogicalNot LogicalOr MatMul Max MaxPool Maximum Mean Min Minimum Mul Neg NoOp NonMaxSuppressionV3
    NonMaxSuppressionV4 NonMaxSuppressionV5 NotEqual OneHot OnesLike Pack Pad PadV2 PartitionedCall Placeholder
    Pow Prod Range Rank ReadVariableOp RealDiv Relu Reshape ResizeBilinear ReverseV2 Round Rsqrt
    ScaleAndTranslate ScatterNd Select SelectV2 Shape Sigmoid Size Slice Softmax Split SplitV Sqrt Square
    SquaredDifference Squeeze StatefulPartitionedCall StatelessIf StatelessWhile StopGradient StridedSlice Sub
    Sum Tile TopKV2 Transpose Unpack VarHandleOp Where While ZerosLike""".split()
)
#: TensorFlow writes these two functions into every SavedModel, and calls neither when it loads one as an object.
SAVER = ("__inference__traced_save_", "__inference__traced_restore_")
PLAIN_OBJECTS = ("user_object", "variable", "constant", "function", "bare_concrete_function")


def saved_model_in(location: str) -> Path:
    """`location` is a detector's run directory, or its SavedModel."""
    return Path(location) / "saved_model" if (Path(location) / "saved_model").is_dir() else Path(location)


def _objections(graph: Any) -> Iterator[str]:
    objects, functions = graph.object_graph_def, graph.graph_def.library.function
    if not objects.nodes:
        yield "a TensorFlow 1 graph"
    yield from (kind for node in objects.nodes if (kind := str(node.WhichOneof("kind"))) not in PLAIN_OBJECTS)
    called = set(objects.concrete_functions)
    for node in objects.nodes:
        called |= {*node.function.concrete_functions, node.bare_concrete_function.concrete_function_name}
    for function in functions:
        if not function.signature.name.startswith(SAVER):
            for node in function.node_def:
                if node.op not in HARMLESS:
                    yield node.op
                called |= {f.name for value in node.attr.values() for f in (value.func, *value.list.func)}
    yield from ("its own saver" for name in called if name.startswith(SAVER))


def refuse_unsafe_detector(data: Data) -> None:
    if not (
        isinstance(encoder := data.local_encoder, ObjectEncoder) and encoder.kind == "detector" and encoder.weights
    ):
        return
    folder = saved_model_in(encoder.weights)
    if not any(folder.glob("saved_model.*")):  # Loading it will say that it is missing.
        return
    with quiet_stderr():
        from google.protobuf.message import DecodeError
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
    try:
        graphs = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
        found = sorted({objection for graph in graphs for objection in _objections(graph)})
    except (OSError, DecodeError):
        found = ["a graph that cannot be checked"]
    if found:
        raise UserError(
            f"the SavedModel in {folder} is not one that train_detector writes: it has {listing(found)}. Loading it "
            "would run it as a program; if you trust it, add --trust-code (trust_code=True in Python)"
        )
