"""Outputs that stay on the device as the next run's inputs, as a decoder's caches do."""

from collections.abc import Mapping

from gpuconform_ref.dtypes import Array
from gpuconform_ref.errors import require
from gpuconform_ref.executor import Graph
from gpuconform_ref.kernels.elementwise import copy
from gpuconform_ref.runtime.context import active
from gpuconform_ref.tensor import Tensor, download


class Carried:
    def __init__(self, graph: Graph, inputs_by_output: Mapping[str, str]) -> None:
        for output, name in inputs_by_output.items():
            require(output in graph.outputs, f"the model has no output {output!r} to carry")
            require(name in graph.inputs, f"the model has no input {name!r} to carry {output!r} to")
        self._outputs_by_input = {name: output for output, name in inputs_by_output.items()}
        require(len(self._outputs_by_input) == len(inputs_by_output), "two outputs are carried to one input")
        self._graph, self.inputs_by_output = graph, dict(inputs_by_output)
        self.tensors: dict[str, Tensor] = {}
        """By the name of the input, once that has been fed."""

    def start_from(self, feeds: Mapping[str, Array]) -> bool:
        """Take on the values that are fed. True if a tensor had to be replaced, which outdates any plan."""
        commands, replaced = active().commands, False
        for name in feeds.keys() & self._outputs_by_input.keys():
            fed = Tensor.of(feeds[name])
            if name not in self.tensors or self.tensors[name].shape != fed.shape:
                self.tensors[name], replaced = Tensor.empty(fed.shape, fed.dtype), True
                is_alone = self._graph.only_updates(name, self._outputs_by_input[name])
                self.tensors[name].storage.is_donated = is_alone
            buffer = self.tensors[name].storage.buffer()
            # A write overtakes the commands that are not yet submitted.
            commands.flush()
            commands.write(buffer, fed.dtype.encode(feeds[name]))
        return replaced

    def run(self, feeds: Mapping[str, Tensor]) -> list[Tensor]:
        """Run the graph, store what is carried, and return the other outputs."""
        held = {tensor.storage for tensor in self.tensors.values()}
        returned, updates = [], []
        for output, result in zip(self._graph.outputs, self._graph.run(feeds), strict=True):
            target = self.tensors.get(self.inputs_by_output.get(output, ""))
            if target:
                fits = (result.shape, result.dtype) == (target.shape, target.dtype)
                require(fits, f"output {output!r} cannot be carried: its shape or type is not its input's")
                if result.storage is target.storage and result.walk.is_dense:
                    continue
            # A view of a carried input would change under the updates.
            result = copy(result) if result.storage in held else result
            if target:
                updates.append((result, target))
            else:
                returned.append(result)
        for result, target in updates:
            copy(result, target)
        return returned

    def download(self) -> dict[str, Array]:
        outputs = (self._outputs_by_input[name] for name in self.tensors)
        return dict(zip(outputs, download(list(self.tensors.values())), strict=True))
