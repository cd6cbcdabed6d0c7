"""A net's attributes as the plain values of a pickle, and back."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from skorch.callbacks.scoring import ScoringBase
from skorch.exceptions import DeviceWarning

from skhv._serialization.data import dump_schema, load_schema
from skhv._serialization.state import State, StateKeys, create_instance
from skhv.hypervolume._calibration import Calibration
from skhv.hypervolume._encoding.encoder import Encoder
from skhv.hypervolume._encoding.levels import Vocabulary
from skhv.hypervolume._encoding.text import TextEncoder
from skhv.hypervolume._recipe import Recipe
from skhv.hypervolume._skorch.callbacks import (
    FlatHistory,
    WeightedAverage,
    score_on_labels,
)
from skhv.hypervolume._stacking.boosting import BoostedTrees
from skhv.hypervolume._stacking.crosses import CrossEncoder
from skhv.hypervolume._stacking.linear import LinearModel
from skhv.hypervolume._stacking.stack import Stack
from skhv.hypervolume._training_state import TrainingState

_PARTS = ("module", "criterion", "optimizer")
_CALIBRATION_METADATA_KEY = "skhv_calibration"
_RECIPE = StateKeys(
    Recipe,
    *(
        "lr",
        "min_lr",
        "patience",
        "label_smoothing",
        "class_shares",
        "adamw",
        "network",
        "forward_flops",
        "short_patience",
        "batch_size",
    ),
)
_ENCODER = StateKeys(
    Encoder,
    *("schema", "numbers", "offset", "unit", "date_parts", "words", "levels"),
    *("sparse_columns", "projection"),
)
_TEXT_ENCODER = StateKeys(TextEncoder, "terms", "idf", "row_norm", "has_ngrams")
_VOCABULARY = StateKeys(
    Vocabulary, "code_of", "n_embedded", "statistics", "n_hashed", "by_alias"
)
_LINEAR_MODEL = StateKeys(LinearModel, "coefficients", "intercepts")
_STAGES: dict[str, StateKeys[Any]] = {
    "sparse_model": _LINEAR_MODEL,
    "cross_encoder": StateKeys(CrossEncoder, "column_pairs", "keys"),
    "cross_model": _LINEAR_MODEL,
    "trees": StateKeys(BoostedTrees, "model_text", "n_levels", "quantiles"),
}
_STACK = StateKeys(Stack, "sparse_width", "row_count", *_STAGES)


def to_state(attributes: State) -> State:
    """Return plain values, with every tensor on the CPU."""
    state = dict(attributes)
    for name in "_is_training", "_batch_loop":
        state.pop(name, None)
    if training_state := state.pop("_training_state", None):
        state |= {f"{part}_": getattr(training_state, part) for part in _PARTS}
        state |= {"_rng": training_state.rng, "_recipe": _RECIPE.dump(state["_recipe"])}
        state["_calibration"] = _dump_calibration(training_state)
        state |= _plain_records(state)
    if encoder := state.get("_encoder"):
        state["_encoder"] = _dump_encoder(encoder)
    if stack := state.get("_stack"):
        state["_stack"] = _dump_stack(stack)
    if _device_type(state) != "cpu":
        state = copy.deepcopy(state)
        move(state.values(), "cpu")
    return state


def from_state(state: State) -> State:
    """Return a net's attributes, on its device if this machine has one of that kind."""
    if encoder := state.get("_encoder"):
        state["_encoder"] = _load_encoder(encoder)
    if stack := state.get("_stack"):
        state["_stack"] = _load_stack(stack)
    if "_rng" not in state:
        return state
    if (kind := _device_type(state)) != "cpu":
        if not torch.get_device_module(kind).is_available():
            message = f"The device {state['device']} is not available; using the CPU."
            warnings.warn(message, DeviceWarning, stacklevel=2)
            state["device"] = "cpu"
        move([state[f"{part}_"] for part in _PARTS], state["device"])
    state["_training_state"] = training_state = TrainingState(state.pop("_rng"))
    for part in _PARTS:
        setattr(training_state, part, state.pop(f"{part}_"))
    if calibration := state.pop("_calibration"):
        training_state.calibration = Calibration(**calibration)
    state["_recipe"] = _RECIPE.load(state["_recipe"])
    state["history_"] = FlatHistory(state["history_"])
    state["callbacks_"] = [
        (name, _live_callback(stored, state["classes_"]))
        for name, stored in state["callbacks_"]
    ]
    return state


@contextmanager
def saving_calibration(training_state: TrainingState) -> Iterator[None]:
    """Have the module's state dict carry the calibration, with no key of its own."""

    def write(module: Any, weights: Any, prefix: str, metadata: State) -> None:
        stored = _dump_calibration(training_state)
        metadata[_CALIBRATION_METADATA_KEY] = stored and tuple(stored.values())

    with training_state.module.register_state_dict_post_hook(write):
        yield


@contextmanager
def loading_calibration(training_state: TrainingState) -> Iterator[None]:
    """End with the calibration of any weights that the module loads meanwhile."""
    found = [training_state.calibration]

    def read(module: Any, weights: Any, prefix: str, metadata: State, *_: Any) -> None:
        stored = metadata.get(_CALIBRATION_METADATA_KEY)
        found.append(stored and Calibration(*stored))

    with training_state.module.register_load_state_dict_pre_hook(read):
        yield
    if not training_state.is_ensemble:
        training_state.calibration = found[-1]


def move(parts: Any, device: Any) -> None:
    """Move the modules among these objects, and then the optimizers' state."""
    parts = list(parts)
    for part in parts:
        if isinstance(part, torch.nn.Module):
            part.to(device)
    for part in parts:
        if isinstance(part, torch.optim.Optimizer):
            # Loading casts the optimizer's state to the device of each parameter.
            part.load_state_dict(part.state_dict())


def _dump_calibration(training_state: TrainingState) -> State | None:
    """Return the calibration of a module that does not contain it."""
    if training_state.is_ensemble or training_state.calibration is None:
        return None
    return training_state.calibration.get_record()


def _dump_encoder(encoder: Encoder) -> State:
    return _ENCODER.dump(
        encoder,
        schema=dump_schema(encoder.schema),
        words={j: _TEXT_ENCODER.dump(words) for j, words in encoder.words.items()},
        levels={j: _VOCABULARY.dump(levels) for j, levels in encoder.levels.items()},
    )


def _load_encoder(state: State) -> Encoder:
    return _ENCODER.load(
        state,
        schema=load_schema(state["schema"]),
        words={j: _TEXT_ENCODER.load(words) for j, words in state["words"].items()},
        levels={j: _VOCABULARY.load(levels) for j, levels in state["levels"].items()},
    )


def _dump_stack(stack: Stack) -> State:
    stored = _STACK.dump(stack)
    for name, keys in _STAGES.items():
        stored[name] = stored[name] and keys.dump(stored[name])
    return stored


def _load_stack(state: State) -> Stack:
    stages = {
        name: state[name] and keys.load(state[name]) for name, keys in _STAGES.items()
    }
    return _STACK.load(state, **stages)


def _device_type(state: State) -> str:
    return torch.device(state["device"] or "cpu").type


def _plain_records(state: State) -> State:
    callbacks = [(name, _plain_callback(c)) for name, c in state["callbacks_"]]
    return {"history_": list(state["history_"]), "callbacks_": callbacks}


def _plain_callback(callback: Any) -> tuple[str, Any]:
    if isinstance(callback, WeightedAverage):
        return "average", vars(callback)
    if not isinstance(callback, ScoringBase):
        return "other", callback
    bare = copy.copy(callback)
    bare.target_extractor = callback.target_extractor.args[1]
    return "scorer", bare


def _live_callback(stored: tuple[str, Any], classes: Any) -> Any:
    kind, callback = stored
    if kind == "scorer":
        score_on_labels(callback, classes)
    return create_instance(WeightedAverage, callback) if kind == "average" else callback
