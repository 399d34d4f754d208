"""Cases from folders in ONNX's backend-test layout."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from gpuconform_cases.case import Array, Case, Feeds
from gpuconform_cases.errors import BadCase
from gpuconform_cases.sorting import sort_nodes

MAX_FOLDERS = 20_000
_NAMED_OPS = _NAMED_SKIPS = 3
_DATA_SET = r"test_data_set_(\d+)"
_MODEL_NAMES = "model.onnx, no model named after the folder, and not just one other"


class Found(NamedTuple):
    cases: list["FolderCase"]
    skipped: list[str]
    """What looks like a case or may hold some, but is not run, each with the reason."""


def load_all(root: Path) -> Found:
    """Every case at or below `root`. Each is checked now, so that a bad one stops the run at once."""
    if not root.is_dir():
        raise BadCase(f"{root} is not a folder")
    folders: list[Path] = []
    skipped: list[str] = []
    for folder in _walk(root, skipped):
        models, chosen = _models_in(folder), _model_of(folder)
        has_data = is_case_folder(folder)
        if chosen and (has_data or chosen.stem.lower() == "model"):
            folders.append(folder)
            skipped += [f"{path}: its folder's case is {chosen.name}" for path in models if path != chosen]
        elif not has_data:
            skipped += [f"{path}: there is no test_data_set_N folder beside it" for path in models]
        else:
            skipped.append(f"{folder}: it holds no {_MODEL_NAMES}")
        if len(folders) > MAX_FOLDERS:
            raise BadCase(f"{root} holds more than the limit of {MAX_FOLDERS} cases")
    if not folders:
        raise BadCase("; skipped ".join([f"{root} holds no case, at any depth", *skipped[:_NAMED_SKIPS]]))
    ids = (
        root.absolute().name if folder == root else folder.relative_to(root).as_posix()
        for folder in sorted(folders)
    )
    return Found(list(map(FolderCase, sorted(folders), ids)), skipped)


def _walk(root: Path, skipped: list[str]) -> Iterator[Path]:
    """Each folder once. Links wait until the real folders are done, so that those keep their own names."""
    seen: dict[Path, Path] = {}
    waiting = collections.deque([root])
    while waiting:
        folder = waiting.popleft()
        if (first := seen.setdefault(folder.resolve(), folder)) != folder:
            skipped.append(f"{folder}: it is the same folder as {first}")
            continue
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            skipped.append(f"{folder}: {error.strerror}")
            continue
        yield folder
        for path in entries:
            if not path.exists():
                skipped.append(f"{path}: the link leads nowhere")
            elif path.is_dir() and not re.fullmatch(_DATA_SET, path.name, re.IGNORECASE):
                waiting.insert(len(waiting) if path.is_symlink() else 0, path)


def is_case_folder(folder: Path) -> bool:
    return bool(_numbered(folder, _DATA_SET))


def _models_in(folder: Path) -> list[Path]:
    # macOS leaves a `._NAME` of attributes beside each file in an archive, and the Model Zoo's have them.
    files = (path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith("._"))
    return [path for path in files if path.suffix.lower() == ".onnx"]


def _model_of(folder: Path) -> Path | None:
    by_stem = {path.stem.lower(): path for path in _models_in(folder)}
    stems = ["model", folder.resolve().name.lower(), *(by_stem if len(by_stem) == 1 else [])]
    return next((by_stem[stem] for stem in stems if stem in by_stem), None)


def read_model(path: Path) -> onnx.ModelProto:
    """With its nodes sorted, and without its external data, which is only checked to be there."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise BadCase(f"{path} is truncated, or not an ONNX model: {error}") from None
    if not model.graph.output or not model.opset_import:
        raise BadCase(f"{path} is truncated, or not an ONNX model: it lacks outputs or an opset")
    for tensor in external_tensors(model.graph, model.functions):
        _check_external(tensor, path)
    sort_nodes(model.graph)
    return model


def load_with_data(path: Path) -> onnx.ModelProto:
    """ONNX's own loader refuses data behind a link, which is how the Hugging Face cache keeps it."""
    model = read_model(path)
    for tensor in external_tensors(model.graph, model.functions):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        with (path.parent / entries["location"]).open("rb") as data:
            data.seek(int(entries.get("offset", 0)))
            tensor.raw_data = data.read(int(entries.get("length", -1)))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def external_tensors(
    graph: onnx.GraphProto, functions: Iterable[onnx.FunctionProto] = ()
) -> Iterator[onnx.TensorProto]:
    return filter(uses_external_data, tensors_of(graph, functions))


def tensors_of(graph: onnx.GraphProto, functions: Iterable[onnx.FunctionProto]) -> list[onnx.TensorProto]:
    nodes = [*graph.node, *(node for function in functions for node in function.node)]
    return [*graph.initializer, *_tensors_in(nodes)]


def _tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from (*attribute.g.initializer, *_tensors_in(attribute.g.node))


def _check_external(tensor: onnx.TensorProto, model_path: Path) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    label = f"{model_path}: the data of {tensor.name!r}, in {str(location)!r},"
    data = (model_path.parent / location).resolve()
    # In the Hugging Face cache, a model and its data are links into one folder elsewhere.
    homes = (model_path.parent.resolve(), model_path.resolve().parent)
    if location.is_absolute() or ".." in location.parts or not any(map(data.is_relative_to, homes)):
        raise BadCase(f"{label} lies outside the model's folder")
    if not data.is_file():
        raise BadCase(f"{label} is missing")
    span = [entries.get("offset", "0"), entries.get("length", "0")]
    if not all(map(str.isdecimal, span)) or sum(map(int, span)) > data.stat().st_size:
        raise BadCase(f"{label} runs past the end of that file")


def free_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def declared_extent(dim: onnx.TensorShapeProto.Dimension) -> int | str:
    """-1 if it has neither a value nor a name. Exporters write `?` for that too."""
    if dim.dim_param.strip() not in ("", "?", "-1", "None"):
        return dim.dim_param
    return max(dim.dim_value, -1) if dim.HasField("dim_value") else -1


def check_feeds(model: onnx.ModelProto, feeds: Feeds, origin: object) -> None:
    wanted = [value.name for value in free_inputs(model)]
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    if set(wanted) - feeds.keys() or feeds.keys() - declared.keys():
        raise BadCase(f"{origin} has the inputs {sorted(feeds)}, but the model takes {wanted}")
    symbols: dict[str, int] = {}
    for name, values in feeds.items():
        kind = declared[name]
        if not kind.elem_type:
            raise BadCase(f"{origin}: input {name!r} is not a tensor")
        if values.dtype != (dtype := helper.tensor_dtype_to_np_dtype(kind.elem_type)):
            raise BadCase(f"{origin}: input {name!r} is {values.dtype}, but the model takes {dtype}")
        shape = [declared_extent(dim) for dim in kind.shape.dim]
        fits = len(shape) == values.ndim and all(
            symbols.setdefault(due, extent) == extent if isinstance(due, str) else due in (-1, extent)
            for due, extent in zip(shape, values.shape, strict=True)
        )
        if kind.HasField("shape") and not fits:
            raise BadCase(
                f"{origin}: input {name!r} has shape {list(values.shape)}, but the model takes {shape}"
            )


def as_id(text: str) -> str:
    """Without the marks that spell a step, or anything that a terminal would obey."""
    return re.sub(r" (?=[#&;])|[\x00-\x1f\x7f-\x9f]", "_", text).strip()


def op_label(nodes: Iterable[onnx.NodeProto]) -> str:
    types = list(dict.fromkeys(node.op_type for node in nodes if node.op_type != "Constant"))
    return "+".join(types) if 0 < len(types) <= _NAMED_OPS else "model"


class FileCase(Case):
    """A user's model. It may leave shape ops on the CPU, so long as something runs on WebGPU."""

    def __init__(self, file: Path, case_id: str, model: onnx.ModelProto | None = None) -> None:
        """`model` saves reading the file again."""
        self.file = file.absolute()
        self.id = self.family = as_id(case_id)
        model = model or read_model(self.file)
        self.path = self.file if any(external_tensors(model.graph, model.functions)) else None
        self.op = op_label(model.graph.node)

    def model(self) -> onnx.ModelProto:
        return onnx.load(self.file, format="protobuf", load_external_data=False)

    @functools.cached_property
    def _first_feeds(self) -> list[tuple[str, int]]:
        return [(values.dtype.name, values.size) for values in self.feeds(0).values()]

    @property
    def elements(self) -> int:
        return sum(size for _, size in self._first_feeds)

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(name for name, _ in self._first_feeds)

    @property
    def under_test(self) -> frozenset[str]:
        return frozenset()


class FolderCase(FileCase):
    def __init__(self, folder: Path, case_id: str) -> None:
        if (file := _model_of(folder)) is None:
            raise BadCase(f"{folder} holds no {_MODEL_NAMES}")
        super().__init__(file, case_id)
        model = self.model()
        self._inputs = [value.name for value in free_inputs(model)]
        self._outputs = len(model.graph.output)
        self._data_sets = list(_numbered(folder, _DATA_SET).values())
        if not self._data_sets:
            raise BadCase(f"{folder} holds no test_data_set_N folder")
        self.draws = self.cold_draws = len(self._data_sets)
        for draw, data_set in enumerate(self._data_sets):
            check_feeds(model, self.feeds(draw), data_set)
            self.expected(draw)

    def feeds(self, draw: int) -> Feeds:
        tensors = self._tensors(draw, "input", len(self._inputs))
        # Files go by position, unless every one of them names an input.
        names = [name for name, _ in tensors]
        return dict(
            zip(
                names if sorted(names) == sorted(self._inputs) else self._inputs,
                (x for _, x in tensors),
                strict=True,
            )
        )

    def expected(self, draw: int) -> list[Array] | None:
        if not _numbered(self._data_sets[draw], r"output_(\d+)\.pb"):
            return None
        return [values for _, values in self._tensors(draw, "output", self._outputs)]

    def _tensors(self, draw: int, role: str, count: int) -> list[tuple[str, Array]]:
        files = _numbered(self._data_sets[draw], rf"{role}_(\d+)\.pb")
        if list(files) != list(range(count)):
            raise BadCase(
                f"{self._data_sets[draw]} has {role} files {list(files)}, but the model has {count} {role}s"
            )
        return [read_tensor(path) for path in files.values()]


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    paths = folder.iterdir() if folder.is_dir() else ()
    matches = ((re.fullmatch(pattern, path.name, re.IGNORECASE), path) for path in paths)
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def read_tensor(path: Path) -> tuple[str, Array]:
    try:
        tensor = onnx.load_tensor(path, format="protobuf")
        if uses_external_data(tensor):
            raise ValueError("its data is in another file")
        return tensor.name, numpy_helper.to_array(tensor)
    except (OSError, DecodeError, ValueError, TypeError, KeyError) as error:
        raise BadCase(f"{path} is truncated, or not an ONNX tensor: {error}") from None
