"""A skorch net with scikit-learn's conventions where they differ."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from inspect import signature
from typing import Any, ClassVar, Self

import torch
from scipy.stats import entropy
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from skorch import NeuralNet
from skorch.callbacks import EpochTimer, LRScheduler, PrintLog, ProgressBar
from skorch.callbacks.scoring import ScoringBase
from skorch.setter import optimizer_setter
from torch import Tensor
from torch.nn.parameter import UninitializedBuffer, is_lazy

from skhv._serialization.state import State
from skhv._serialization.versioning import Versioned
from skhv._validation import is_number, rollback_on_error
from skhv.hypervolume._batching import Batch, Rows
from skhv.hypervolume._devices import copy_to_device, is_cuda
from skhv.hypervolume._loss import HypervolumeLoss, is_single_logit
from skhv.hypervolume._outputs import check_logits, class_logits, first_output
from skhv.hypervolume._recipe import Recipe
from skhv.hypervolume._schedule import BOUNDED_FROM_SCRATCH, plan_trials
from skhv.hypervolume._schedulers import EpochXiScheduler, PlateauXiScheduler
from skhv.hypervolume._skorch import loaders, state
from skhv.hypervolume._skorch.batch_loop import BatchLoop
from skhv.hypervolume._skorch.callbacks import (
    FlatHistory,
    WeightedAverage,
    copy_callbacks,
    has_callback,
    score_on_labels,
)
from skhv.hypervolume._skorch.epoch_loop import EpochLoop, find_schedule
from skhv.hypervolume._threads import (
    create_flop_counter,
    limit_blas_threads,
    limit_torch_threads,
)
from skhv.hypervolume._training_state import TrainingState

_LOG_LOSS = HypervolumeLoss(ignore_index=None).eval()
_STRUCTURAL_PARAMETERS = {
    *("module", "compile", "n_members"),
    *("categorical_features", "text_features", "stacking"),
}
_FITTED = {"_training_state", "_recipe", "_encoder", "_stack", "_seed"}


def _delegate_to_state(name: str) -> Any:
    return property(
        lambda net: getattr(net._training_state, name),
        lambda net, value: setattr(net._training_state, name, value),
        doc=f"The {name} in training.",
    )


class SkorchAdapter(Versioned, NeuralNet):
    """skorch's hooks, which delegate to ``_training_state`` and ``_recipe``.

    The subclass's ``__init__`` stores its arguments and nothing else. What skorch's own
    would set are defaults of the class.
    """

    prefixes_: ClassVar = [
        *NeuralNet.prefixes_,
        "module",
        "criterion",
        "optimizer",
        "loss",
    ]
    _modules: ClassVar = ["module"]
    _criteria: ClassVar = ["criterion"]
    _optimizers: ClassVar = ["optimizer"]
    _params_to_validate: ClassVar = frozenset[str]()
    history_: Any = None
    initialized_ = False
    callbacks: Any
    use_caching = "auto"
    torch_load_kwargs = None

    module_ = _delegate_to_state("module")
    criterion_ = _delegate_to_state("criterion")
    optimizer_ = _delegate_to_state("optimizer")
    _training_state: TrainingState
    _recipe: Recipe
    _is_training = False
    _batch_loop: BatchLoop | None = None

    # Parameters

    get_metadata_routing = BaseEstimator.get_metadata_routing
    __repr__ = BaseEstimator.__repr__

    @classmethod
    def _get_param_names(cls) -> list[str]:
        named = signature(cls.__init__).parameters.values()
        return sorted(p.name for p in list(named)[1:] if p.kind != p.VAR_KEYWORD)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with those of components (``module__*``) as set."""
        # Fitted attributes end in an underscore, and private ones start with one.
        extra = {k: v for k, v in vars(self).items() if k[0] != "_" and k[-1] != "_"}
        extra.pop("forward_iter", None)  # skorch's scorers patch it in for a moment
        return BaseEstimator.get_params(self, deep=deep) | extra

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted net they apply to any further training.

        Setting one that shapes the module, such as ``module__*``, makes the net
        unfitted.
        """
        for name in params.keys() - self.get_params(deep=False).keys():
            self._check_name(name)
        self.__dict__.update(params)
        if self.initialized_:
            self._apply(params)
        return self

    def _check_name(self, name: str) -> None:
        if name.startswith("criterion"):
            raise ValueError(
                f"{name} cannot be set: the criterion is a HypervolumeLoss, which the "
                "parameters xi and loss control."
            )
        prefix, is_nested, _ = name.partition("__")
        nested = set(self.prefixes_) - {"criterion", "dataset", "loss"}
        if prefix not in (nested if is_nested else self._get_param_names()):
            raise ValueError(
                f"Invalid parameter {name!r} for {type(self).__name__}. Valid "
                f"parameters are {self._get_param_names()}, and those of the "
                f"components {sorted(nested)}, as in 'optimizer__weight_decay'."
            )

    def _apply(self, params: dict[str, Any]) -> None:
        """Bring the components of a fitted net in line with changed parameters."""
        changed = {name.partition("__")[0] for name in params}
        if changed & _STRUCTURAL_PARAMETERS:
            if not self._is_training:
                self._forget()
                return
            # A callback is sizing the module, as skorch's InputShapeSetter does.
            self._initialize_module()
        is_replaced = params.keys() & {"optimizer", "optimizer__param_groups"}
        if is_replaced or "module" in changed:
            self._initialize_optimizer()
        for name, value in params.items():
            if name == "lr":
                optimizer_setter(self, name, self._setting(name))
                # Or a warm start would undo the new rate.
                find_schedule(self).uncut = []
            elif name.startswith("optimizer__") and name != "optimizer__param_groups":
                optimizer_setter(self, name, value)
                if name.startswith("optimizer__param_groups__"):
                    del self.__dict__[name]  # it addresses this optimizer, not the next
        if changed & {"loss", "label_smoothing"}:
            xi = self.criterion_.xi
            self._initialize_criterion().criterion_.xi = xi
        if is_number(params.get("xi")):
            self.criterion_.xi = float(params["xi"])
        if changed & {"callbacks", "xi_schedule", "patience", "tol", "verbose"}:
            self._initialize_callbacks()
        if "device" in changed:
            state.move([self.module_, self.criterion_, self.optimizer_], self.device)

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        return getattr(self._recipe, name) if isinstance(value, str) else value

    # Components

    def initialize(self) -> Self:
        """Build the module, criterion and optimizer; ``fit`` calls this."""
        if not self._is_training:
            raise TypeError("The net is built from the data: call fit or partial_fit.")
        super().initialize()
        # A fitted net must not keep the user's data alive, or carry it into a pickle.
        self._recipe.network = None
        return self

    def initialized_instance(self, instance_or_cls: Any, kwargs: Any) -> Any:
        """Build a component, or copy the user's, which training must not change."""
        built = super().initialized_instance(instance_or_cls, kwargs)
        if built is not instance_or_cls:
            return built
        # torch cannot deep-copy the uninitialized buffers of a lazy module.
        memo: dict[int, Any] = {}
        for buffer in built.buffers() if isinstance(built, torch.nn.Module) else []:
            if is_lazy(buffer):
                memo[id(buffer)] = UninitializedBuffer().to(buffer.device, buffer.dtype)
        return copy.deepcopy(built, memo)

    def initialize_module(self) -> Self:
        """Build the user's module, or the built-in network from the data."""
        if self._recipe.network is None:
            return super().initialize_module()
        self.module_ = self._recipe.build_network(self.get_params_for("module"))
        return self

    def initialize_criterion(self) -> Self:
        """Build the hypervolume loss."""
        is_auto = isinstance(self.label_smoothing, str)
        smoothing = self._setting("label_smoothing") if self.loss is None else 0.0
        auto_xi = BOUNDED_FROM_SCRATCH if self.loss == "bounded" else math.inf
        self.criterion_ = HypervolumeLoss(
            copy.deepcopy(self.loss),
            auto_xi if isinstance(self.xi, str) else self.xi,
            label_smoothing=smoothing,
            class_shares=self._recipe.class_shares if is_auto else None,
            ignore_index=None,
            across_ranks=False,
        )
        return self

    def get_params_for_optimizer(
        self, prefix: str, named_parameters: Any
    ) -> tuple[Any, dict[str, Any]]:
        """Return the optimizer's arguments, over defaults that suit the module."""
        args, given = super().get_params_for_optimizer(prefix, named_parameters)
        parameters = [p for group in args[0] for p in group["params"]]
        defaults = self._recipe.optimizer_settings(
            getattr(self, prefix, None), parameters
        )
        if "foreach" in given:
            defaults.pop("fused", None)
        if isinstance(given["lr"], str):
            given["lr"] = self._recipe.lr
        return args, defaults | given

    def initialize_history(self) -> Self:
        """Start a new history."""
        self.history_ = FlatHistory()
        return self

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        """Return the callbacks that run before the user's."""
        callbacks = [
            ("epoch_timer", EpochTimer()),
            ("train_loss", WeightedAverage("train_loss", on_train=True)),
            ("valid_loss", WeightedAverage("valid_loss")),
            ("valid_acc", WeightedAverage("valid_acc", lower_is_better=False)),
            ("print_log", PrintLog() if self.verbose > 1 else None),
        ]
        if has_callback(self.callbacks, PlateauXiScheduler):
            return callbacks
        # It leaves to the user's schedulers what they set, and still ends the training.
        has_timetable = has_callback(self.callbacks, EpochXiScheduler)
        keeps_rate = has_timetable or has_callback(self.callbacks, LRScheduler)
        scheduler = PlateauXiScheduler(
            "constant" if has_timetable else self.xi_schedule,
            patience=self._setting("patience"),
            tol=self.tol,
            factor=1 if keeps_rate else 0.1,
            min_lr=self._recipe.min_lr,
        )
        return [*callbacks, ("xi_scheduler", scheduler)]

    def initialize_callbacks(self) -> Self:
        """Initialise the callbacks, and have scorers see the original labels."""
        names = [name for name, _ in self._uniquely_named_callbacks()]
        for key in self.get_params_for("callbacks"):
            if key.split("__")[0] not in names:
                raise ValueError(
                    f"callbacks__{key} names no callback; they are {names}."
                )
        super().initialize_callbacks()
        for _, callback in self.callbacks_:
            if isinstance(callback, ScoringBase):
                score_on_labels(callback, self.classes_)
            elif isinstance(callback, ProgressBar) and self.batch_size == "auto":
                callback.batches_per_epoch = "count"  # it cannot divide by "auto"
        return self

    def _initialize_callbacks(self) -> Self:
        """Let skorch initialise copies in place of the user's own callbacks."""
        whole = [
            f"callbacks__{k}" for k in self.get_params_for("callbacks") if "__" not in k
        ]
        given = {key: vars(self)[key] for key in ["callbacks", *whole]}
        # Training cannot do without the default callbacks, so "disable" keeps them.
        listed = [] if self.callbacks in (None, "disable") else self.callbacks
        self.__dict__.update({key: copy.copy(given[key]) for key in whole})
        self.__dict__["callbacks"] = copy_callbacks(listed)
        try:
            return super()._initialize_callbacks()
        finally:
            self.__dict__.update(given)

    # Training

    def fit_loop(
        self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any
    ) -> Self:
        """Train a fitted net for up to ``epochs`` epochs, and keep the best weights."""
        self.check_is_fitted()
        self.check_training_readiness()
        datasets = fit_params.pop("datasets", None)
        train, valid = datasets or self.get_split_datasets(X, y, **fit_params)
        loop = EpochLoop(self, self._training_state, train, valid)
        if self._recipe.forward_flops is None:
            self._recipe.forward_flops = self._check_module(loop.train_batches)
        if valid is not None:
            self._plan_schedule(valid)
        max_epochs = self.max_epochs if epochs is None else epochs
        keep_best = not any(vars(c).get("load_best") for _, c in self.callbacks_)
        try:
            with limit_torch_threads(self._recipe.forward_flops):
                kept = loop.run(max_epochs, keep_best=keep_best)
        except FloatingPointError as error:
            raise ValueError(
                f"{error} in epoch {len(self.history)}. Check the input for NaN and "
                "the loss for overflow; scale the input, lower "
                f"lr={self._setting('lr')}, or set clip_norm."
            ) from None
        for _, callback in self.callbacks_:
            if vars(callback).get("load_best") and vars(callback).get("best_epoch_"):
                kept = self.history[callback.best_epoch_ - 1]
        self._describe(kept)
        if valid is not None:
            self._go_on_from(kept | {"xi": self.criterion_.xi})
        return self

    def run_single_epoch(
        self,
        iterator: Iterable[Batch],
        training: bool,
        prefix: str,
        step_fn: Any,
        **fit_params: Any,
    ) -> None:
        """Run a step on each batch, and record it in the history."""
        super()._set_training(training)
        self._batch_loop = BatchLoop(self)
        try:
            self._batch_loop.run(
                iterator, training, prefix, partial(step_fn, **fit_params)
            )
        finally:
            del self.__dict__["_batch_loop"]

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """Call a hook of the net and of its callbacks."""
        if self._batch_loop is None or method_name not in self._batch_loop.listeners:
            super().notify(method_name, **cb_kwargs)
            return
        for hook in self._batch_loop.listeners[method_name]:
            hook(self, **cb_kwargs)

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Take one optimizer step on a batch, with a clipped gradient."""
        accumulator = self.get_train_step_accumulator()

        def compute() -> Tensor:
            accumulator.store_step(step := self.train_step_single(batch, **fit_params))
            if self.clip_norm is not None:
                self._training_state.clip_gradients(self.clip_norm)
            if (
                self._batch_loop is None
                or self._batch_loop.listeners["on_grad_computed"]
            ):
                named = list(self.get_all_learnable_params())
                self.notify(
                    "on_grad_computed",
                    named_parameters=named,
                    batch=batch,
                    training=True,
                )
            return step["loss"]

        if len(self._optimizers) > 1:
            raise TypeError(
                "With a second optimizer, override train_step to step both."
            )
        self._training_state.step(compute)
        return accumulator.get_step()

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Compute a batch's loss and its gradient."""
        self._set_training(True)
        X, y = batch
        output = self.infer(X, **fit_params)
        loss = self.get_loss(output, y, X=X, training=True)
        self._training_state.backward(loss)
        return {"loss": loss, "y_pred": output}

    def get_loss(
        self, y_pred: Any, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the hypervolume loss in training, and the mean loss otherwise."""
        logits = first_output(y_pred)
        target = copy_to_device(y_true, logits.device)
        weight = None if self._batch_loop is None else self._batch_loop.weight
        criterion = self._training_state.criterion
        if not criterion.training and not callable(criterion.loss):
            # The same figure under either built-in loss, so that epochs compare.
            logits = self._training_state.apply_calibration(class_logits(logits))
            return _LOG_LOSS(logits, target, weight)
        if is_single_logit(logits):
            target = target.to(logits.dtype).view_as(logits)
        return criterion(logits, target, weight, members=logits.ndim == 3)

    def get_iterator(self, dataset: Rows, training: bool = False) -> Iterable[Batch]:
        """Return the batches of some rows."""
        dataset = self._as_rows(dataset)  # a subclass's get_dataset may return its own
        name = "iterator_train" if training else "iterator_valid"
        settings = self.get_params_for(name)
        size = settings.get("batch_size")
        settings["batch_size"] = self._recipe.get_batch_size(
            size or self.batch_size,
            dataset,
            training or bool(size),
            is_gpu_network=self.module is None and is_cuda(self.device),
        )
        rng = self._training_state.rng if training else None
        # With drop_last, a stream's last chunk may be smaller than a batch.
        may_be_empty = training and bool(self.history)
        return loaders.batches(
            dataset, getattr(self, name), settings, rng, may_be_empty
        )

    def infer(self, x: Any, **fit_params: Any) -> Any:
        """Run the module on a batch, whose floats take the dtype of its parameters."""
        # An autocast block around fit would go on using the weights that it first cast.
        torch.clear_autocast_cache()
        x, module = self._for_module(x), self._training_state.module
        return (
            module(**x, **fit_params)
            if isinstance(x, Mapping)
            else module(x, **fit_params)
        )

    def _for_module(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            dtype = self._training_state.dtype if x.is_floating_point() else x.dtype
            return copy_to_device(x, self.device, dtype)
        if isinstance(x, Mapping):
            return {name: self._for_module(part) for name, part in x.items()}
        return [self._for_module(part) for part in x] if type(x) in (list, tuple) else x

    def _set_training(self, training: bool = True) -> None:
        # Walking the modules at every step costs a tenth of a small network's step.
        module, criterion = self._training_state.module, self._training_state.criterion
        is_set = criterion is None or criterion.training == training  # None if trimmed
        if not is_set or module.training != training:
            super()._set_training(training)

    def _check_module(self, batches: Iterable[Batch]) -> int:
        """Check the output for one batch, and return its floating-point operations."""
        self._set_training(False)
        X = next(iter(batches))[0]
        try:
            # A compiled graph would hide a final sigmoid.
            with (
                torch.compiler.set_stance("force_eager"),
                create_flop_counter() as flops,
            ):
                output = self.infer(X)
        except RuntimeError as error:
            if isinstance(X, Tensor) and not X.is_floating_point():
                error.add_note("Integers reach a module as they are; pass X as floats.")
            raise
        check_logits(output, len(self.classes_))
        return flops.get_total_flops()

    def _plan_schedule(self, valid: Rows) -> None:
        schedule = find_schedule(self)
        schedule.restart(self.optimizer_)
        timetables = [c for _, c in self.callbacks_ if isinstance(c, EpochXiScheduler)]
        schedule.hold = max((max(c.timetable_) for c in timetables), default=0)
        xi = self.criterion_.xi if timetables else self.xi
        smoothing = self.label_smoothing if self._setting("label_smoothing") else 0.0
        schedule.trials = plan_trials(self.loss, xi, smoothing)
        if not callable(self.loss):
            # Later phases gain only where the columns explain most of the labels.
            class_totals = valid.class_totals(len(self.classes_))
            schedule.uncertain_cost = float(entropy(class_totals)) / 2
        if self.patience == "auto" and not has_callback(
            self.callbacks, PlateauXiScheduler
        ):
            schedule.short_patience = self._recipe.short_patience

    def _go_on_from(self, record: dict[str, Any]) -> None:
        """Take up an epoch's settings, but for a trial's: other data may differ."""
        self._training_state.resume_from(record)
        if not callable(self.loss):
            self.criterion_.loss = self.loss
        if self.xi == "auto" and self.loss != "bounded":
            self.criterion_.xi = math.inf

    def _describe(self, kept: dict[str, Any]) -> None:
        self.n_iter_ = len(self.history)
        self.xi_, self.best_xi_ = self.history[0]["xi"], kept["xi"]
        self.best_loss_name_ = kept.get("loss_name", self.criterion_.loss_name)

    # State

    def __sklearn_is_fitted__(self) -> bool:
        return self.initialized_

    def check_is_fitted(self, *args: Any, **kwargs: Any) -> None:
        """Raise :class:`~sklearn.exceptions.NotFittedError` before ``fit``."""
        if not self.initialized_:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call 'fit' first."
            )

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Save as :meth:`skorch.NeuralNet.save_params` does.

        Any calibration of your own module goes into the metadata of its weights.
        """
        self.check_is_fitted()
        with state.saving_calibration(self._training_state):
            super().save_params(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load into a fitted net, as :meth:`skorch.NeuralNet.load_params` does.

        With a history come the ξ and the label smoothing of its last epoch.
        """
        self.check_is_fitted()
        before = self.history
        self.module_.eval()
        with state.loading_calibration(self._training_state):
            super().load_params(*args, **kwargs)
            if self.history is not before and self.history:
                self.history_ = FlatHistory(self.history)
                self._go_on_from(self.history[-1])
                self._describe(self.history[-1])

    def trim_for_prediction(self) -> None:
        """Drop what only training needs, as skorch does, and spare the user's list."""
        self.callbacks = copy.copy(self.callbacks)
        super().trim_for_prediction()
        self.__dict__.pop("criterion", None)

    def _forget(self) -> None:
        for name in [n for n in vars(self) if n.endswith("_") or n in _FITTED]:
            del self.__dict__[name]

    @contextmanager
    def _transaction(self, *, resume: bool) -> Iterator[None]:
        """Train from nothing, or on from where the net is; undo it all on failure."""
        with rollback_on_error(self), limit_blas_threads():
            self._is_training = True
            if resume:
                history, n_epochs = self.history, len(self.history)
                schedule = find_schedule(self)
                progress = copy.deepcopy(vars(schedule))
                try:
                    with self._training_state.rollback_on_error():
                        yield
                except BaseException:
                    del history[n_epochs:]
                    vars(schedule).update(progress)
                    raise
            else:
                self._forget()
                yield
            del self.__dict__["_is_training"]

    def _run(
        self, X: Any, y: Any, train: Rows, valid: Rows | None, epochs: int
    ) -> None:
        with self._training_state.fork_torch_rng(self.device), torch.enable_grad():
            if not self.initialized_:
                self.initialize()
            self.notify("on_train_begin", X=X, y=y)
            self.fit_loop(X, y, epochs=epochs, datasets=(train, valid))
            self._set_training(False)
            self.notify("on_train_end", X=X, y=y)

    def _to_state(self) -> State:
        # Not skorch's state, which pickles the module itself and so hides it from
        # cloudpickle.
        return state.to_state(self.__dict__)

    def _from_state(self, stored: State) -> None:
        self.__dict__.update(state.from_state(stored))
