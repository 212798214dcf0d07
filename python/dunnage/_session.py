"""A model behind the interface of ONNX Runtime's sessions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from ._metadata import ModelMetadata, read_metadata
from ._model import Model, Port, by_name
from ._tensor import Operand

PROVIDER = "DunnageExecutionProvider"

_Options: TypeAlias = Mapping[str, Any]
_Providers: TypeAlias = Sequence[str | tuple[str, _Options]] | None
_ONNX_NAMES = {"float32": "float", "float64": "double"}
_IGNORED_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


class NodeArg(NamedTuple):
    """An input or an output, as ONNX Runtime describes it."""

    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]  # Empty if the file gives none.


def _describe(port: Port) -> NodeArg:
    element = "undefined" if port.dtype is None else str(port.dtype)
    element = _ONNX_NAMES.get(element, element.replace("_", ""))
    return NodeArg(port.name, f"tensor({element})", list(port.shape or ()))


def _model_options(
    providers: Sequence[str | tuple[str, _Options]], options: Sequence[_Options] | None
) -> dict[str, Any]:
    if isinstance(providers, str):
        raise TypeError(f"providers is a string; expected a list, as [{providers!r}]")
    if options and len(options) != len(providers):
        raise ValueError(f"provider_options has {len(options)} items; expected {len(providers)}")
    named = dict(
        (entry, options[i] if options else {}) if isinstance(entry, str) else entry
        for i, entry in enumerate(providers)
    )
    if [*named] == ["CPUExecutionProvider"]:
        return {"device": "cpu"}
    ours = dict(named.get(PROVIDER, {}))
    if "memory_budget" in ours:  # There it may be text, and 0 is none.
        ours["memory_budget"] = int(ours["memory_budget"]) or None
    return ours


class InferenceSession:
    """A `Model` for scripts that were written for `onnxruntime.InferenceSession`.

    Other keywords are those of `Model`, such as `device`. By default it runs on the best device, or
    on the CPU if `providers` names only that. `sess_options` and `run_options` are ignored.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: _Providers = None,
        provider_options: Sequence[_Options] | None = None,
        **options: Any,  # noqa: ANN401
    ) -> None:
        self._session_options = sess_options
        self._keywords = {k: v for k, v in options.items() if k not in _IGNORED_KEYWORDS}
        self._open(path_or_bytes, _model_options(providers or (), provider_options))
        self._metadata = read_metadata(self.model._source)

    def _open(self, source: str | os.PathLike[str] | bytes, options: dict[str, Any]) -> None:
        self.model = Model(source, **options | self._keywords)
        self._provider_options = {name: str(value or 0) for name, value in options.items()}

    def get_inputs(self) -> list[NodeArg]:
        """Those that have no initializer."""
        return [_describe(port) for port in self.model.inputs if not port.optional]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_describe(port) for port in self.model.inputs if port.optional]

    def get_outputs(self) -> list[NodeArg]:
        """As the file declares them: no type or shape is inferred."""
        return [_describe(port) for port in self.model.outputs]

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: dict(self._provider_options)}

    def set_providers(
        self, providers: _Providers = None, provider_options: Sequence[_Options] | None = None
    ) -> None:
        """Opens the model again."""
        self._open(self.model._source, _model_options(providers or (), provider_options))

    def get_session_options(self) -> object:
        return self._session_options

    def disable_fallback(self) -> None:
        """Does nothing, since a session never falls back."""

    enable_fallback = disable_fallback

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Operand | None],
        run_options: object = None,
    ) -> list[npt.NDArray[Any]]:
        """The named outputs in their order, or with no names all."""
        feed = {name: x for name, x in by_name("input_feed", input_feed) if x is not None}
        if missing := [p.name for p in self.model.inputs if not p.optional and p.name not in feed]:
            raise ValueError(f"the inputs {missing} are missing from the feed, which has {[*feed]}")
        for port in self.model.inputs:  # Scripts give a scalar as [x], which ONNX Runtime allows.
            if port.shape == () and port.name in feed and np.shape(feed[port.name]) == (1,):
                feed[port.name] = feed[port.name][0]
        names = output_names or [port.name for port in self.model.outputs]
        outputs = self.model.run(feed, outputs=names)
        return [outputs[name] for name in names]
