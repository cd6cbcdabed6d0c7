"""The scikit-learn classifier."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from torch.utils.data import DataLoader

from skhv._data.labels import check_class_spellings, respell_labels
from skhv._typing import Indices
from skhv._validation import COUNT, Between, check_params, draw_seed, require
from skhv.hypervolume._batching import ModuleInput, Rows, as_arguments
from skhv.hypervolume._encoding.encoder import Encoder
from skhv.hypervolume._frequencies import find_cases
from skhv.hypervolume._inputs import (
    as_rows,
    count_rows,
    encoded_rows,
    fit_encoder,
    read_for_module,
    read_for_network,
    take_rows,
)
from skhv.hypervolume._loss import Loss
from skhv.hypervolume._outputs import class_logits
from skhv.hypervolume._recipe import Recipe, auto_members, sample_inputs
from skhv.hypervolume._skorch.adapter import SkorchAdapter
from skhv.hypervolume._splitting import (
    find_units,
    split_by_share,
    split_by_splitter,
)
from skhv.hypervolume._stacking.stack import Stack, fit_stack
from skhv.hypervolume._targets import Targets, as_labels
from skhv.hypervolume._training_state import TrainingState

_ALLOWED: dict[str, list[Any]] = {
    "xi": [Between(), "auto"],
    "n_members": [COUNT, "auto"],
    "patience": [COUNT, "auto"],
    "lr": [Between(0), "auto"],
    "max_epochs": [COUNT],
    "batch_size": [COUNT, -1, "auto"],
    "clip_norm": [Between(1e-12), None],
    "label_smoothing": [Between(0, 1), "auto"],
}


class HypervolumeNetClassifier(ClassifierMixin, SkorchAdapter):
    """A neural classifier trained on the hypervolume of its per-sample losses.

    The built-in network is an ensemble for tables, and takes pandas and polars frames
    as they are: strings, categories, booleans, dates and missing values.

    It is a skorch net, so ``module__*``, ``optimizer__*``, ``iterator_train__*``,
    ``callbacks`` and ``history`` work as skorch documents them. Where skorch and
    scikit-learn differ, it follows scikit-learn: ``fit`` starts afresh, changes none
    of its arguments, and leaves the net as it was if it fails or is interrupted.

    Parameters
    ----------
    module : torch.nn.Module class or instance, default=None
        A module that returns logits: one a class, or one for two classes. It gets its
        input unscaled, with floats in the dtype of its parameters and integers as they
        are. An instance is copied. ``None`` is a :class:`TabularNetwork`.
    loss : callable or "bounded", default=None
        The per-sample loss, ``loss(logits, target)``. ``None`` is cross-entropy, and
        lets ``xi="auto"`` try ``"bounded"``. That is ``1 − p`` of the row's label,
        which wrong labels cannot pull far.
    xi : float or "auto", default="auto"
        The starting ξ: lower values give the worst rows more weight, and ``np.inf`` is
        the mean loss. ``"auto"`` starts with the mean loss. From its best epoch, it
        tries −1 if the validation labels look clean and the bounded loss at 0 if they
        look noisy, and keeps that if it helps. Uncertain outcomes get neither. With
        ``loss="bounded"`` it is −2.
    xi_schedule : str or sequence of float, default="steps_then_mean"
        How plateaus raise ξ; see :class:`PlateauXiScheduler`. A ξ scheduler in
        ``callbacks`` replaces the built-in one, with this and the next two parameters.
    patience : int or "auto", default="auto"
        The number of epochs without progress that make a plateau. ``"auto"`` is 5. For
        the built-in network it is 3 beside boosted trees, unless the labels look noisy,
        and falls to 2 on large tables.
    tol : float, default=0.001
        The fall in the validation loss that counts as progress.
    early_stopping : bool, default=True
        Stop on the first plateau that finds ξ and the learning rate at their last
        values.
    clip_norm : float or None, default=1.0
        The largest gradient norm.
    label_smoothing : float or "auto", default="auto"
        Smooths the targets of the default loss in training. ``"auto"`` is 0.1, spread
        by the classes' shares, where the built-in network can undo its effect on the
        probabilities, which takes validation rows, and 0 elsewhere. If the labels prove
        clean, training then tries going on without it.
    n_members : int or "auto", default="auto"
        The copies of the built-in network that train in one pass, each validated on
        another fold, and are averaged. ``"auto"`` falls from 6 to 3 with the number of
        rows. With ``X_val`` or a splitter, all use those rows. A module of your own is
        one member.
    categorical_features : list, mask or "from_dtype", default="from_dtype"
        Columns whose values are levels as they are: numbers that are codes, or text
        that is not to be parsed. Categories and other text count without it.
    text_features : list, mask, "auto" or None, default="auto"
        Columns of free text, which is learned from its words. ``"auto"`` takes those
        with several words and many distinct values.
    stacking : bool, default=True
        Give the built-in network the out-of-fold scores of boosted trees, and of linear
        models of free text and of pairs of levels. ``False`` is the network alone, as
        is a model that ``partial_fit`` begins.
    lr : float or "auto", default="auto"
        The starting learning rate. ``"auto"`` is 0.012 for the built-in network, and
        0.005 for your own.
    optimizer : torch.optim.Optimizer class, default=torch.optim.AdamW
        For the built-in network, AdamW's weight decay defaults to a value that falls
        with the number of rows.
    max_epochs : int, default=200
        The most epochs that one ``fit`` runs.
    batch_size : int or "auto", default="auto"
        ``"auto"`` grows from 32 to 1,024 with the number of rows. -1 is all rows.
    train_split : float, callable or None, default=0.15
        The share of rows, or of groups, on which each member validates, or a skorch
        splitter such as ``ValidSplit``. With ``None``, or fewer than five such rows in
        all, exactly ``max_epochs`` epochs run on all rows.
    class_weight : dict or "balanced", default=None
        Weights by label, which multiply ``sample_weight``.
    callbacks : list, default=None
        skorch callbacks. Training uses copies, which are in ``callbacks_``.
    iterator_train, iterator_valid : class, default=torch.utils.data.DataLoader
        As in skorch. Batches are sliced without a loader unless one of these, or a
        setting such as ``iterator_train__num_workers``, asks for it.
    warm_start : bool, default=False
        Have ``fit`` go on from the weights, ξ and history that it has, with any cuts
        of the learning rate undone. ``xi="auto"`` starts on the mean loss again.
    device : str or torch.device, default="cpu"
        Where the module runs.
    compile : bool, default=False
        Compile the module with :func:`torch.compile`.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the split, the batches and any dropout.
    verbose : int, default=0
        1 shows a progress bar, and 2 prints skorch's table.
    **kwargs
        Parameters of the components, such as ``module__hidden_layer_sizes``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    module_ : torch.nn.Module
        The network, with the weights of the best validation epoch. The built-in one
        takes what :meth:`encode` returns.
    xi_ : float
        The starting ξ that was used.
    best_xi_ : float
        The ξ of the epoch whose weights were kept.
    best_loss_name_ : str
        Its loss: ``"cross_entropy"``, ``"bounded"`` or the name of your own.
    n_iter_ : int
        The number of epochs that have run.
    history : skorch.history.History
        For each epoch: ``xi``, ``loss_name``, ``lr``, ``label_smoothing``,
        ``train_loss`` (weighted by the hypervolume), ``valid_loss`` (the log loss, or
        the mean of your own loss) and ``valid_acc``. In an ensemble, the last two score
        each row by the member that validates on it. Where it was estimated,
        ``label_noise`` is the share of labels that look drawn at random. With
        stacking, ``network_loss`` is the log loss of the members alone.
    n_features_in_ : int
        The number of columns, if ``X`` was a table.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a frame.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> net = HypervolumeNetClassifier(xi=-1, random_state=0).fit(X[::2], y[::2])
    >>> net.score(X[1::2], y[1::2]) > 0.9
    True
    >>> net.history[0, "xi"], net.history[-1, "xi"]
    (-1.0, inf)
    """

    _encoder: Encoder | None
    _stack: Stack | None
    _keys_by_attribute: ClassVar = {
        "_calibration": "calibration",
        "_encoder": "encoder",
        "_recipe": "training_config",
        "_rng": "random_generator",
        "_seed": "seed",
        "_stack": "stack",
    }

    def __init__(
        self,
        module: Any = None,
        *,
        loss: Loss = None,
        xi: float | str = "auto",
        xi_schedule: str | Sequence[float] = "steps_then_mean",
        patience: int | str = "auto",
        tol: float = 1e-3,
        early_stopping: bool = True,
        clip_norm: float | None = 1.0,
        label_smoothing: float | str = "auto",
        n_members: int | str = "auto",
        categorical_features: Any = "from_dtype",
        text_features: Any = "auto",
        stacking: bool = True,
        lr: float | str = "auto",
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW,
        max_epochs: int = 200,
        batch_size: int | str = "auto",
        train_split: float | Callable[..., Any] | None = 0.15,
        class_weight: dict[Any, float] | str | None = None,
        callbacks: list[Any] | str | None = None,
        iterator_train: Any = DataLoader,
        iterator_valid: Any = DataLoader,
        warm_start: bool = False,
        device: str | torch.device | None = "cpu",
        compile: bool = False,  # noqa: A002 (skorch's name for it)
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        **kwargs: Any,
    ) -> None:
        self.module = module
        self.loss = loss
        self.xi = xi
        self.xi_schedule = xi_schedule
        self.patience = patience
        self.tol = tol
        self.early_stopping = early_stopping
        self.clip_norm = clip_norm
        self.label_smoothing = label_smoothing
        self.n_members = n_members
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.stacking = stacking
        self.lr = lr
        self.optimizer = optimizer
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.train_split = train_split
        self.class_weight = class_weight
        self.callbacks = callbacks
        self.iterator_train = iterator_train
        self.iterator_valid = iterator_valid
        self.warm_start = warm_start
        self.device = device
        self.compile = compile
        self.random_state = random_state
        self.verbose = verbose
        self.__dict__.update(kwargs)

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train the network, and keep the weights of its best validation epoch.

        Parameters
        ----------
        X : array-like, sparse matrix, frame, tensor, dict or torch Dataset
            A module of your own needs numbers without gaps. A dataset yields
            ``(x, label)``, and is read a batch at a time.
        y : array-like of shape (n_samples,)
            The labels. For a dataset, ``None`` reads them from it in one extra pass.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for training and validation. A row of weight 0 has no effect.
        groups : array-like of shape (n_samples,), default=None
            Each group stays in one fold. Without them, blocks of consecutive rows do,
            and so do copies of a row, except in a dataset. ``range(len(X))`` states
            that the rows are independent.
        X_val, y_val : like ``X`` and ``y``, default=None
            Rows to validate on, in place of a split of ``X``.

        Returns
        -------
        self
        """
        self._check_params()
        if X_val is None and y_val is not None:
            raise ValueError("y_val was given without X_val.")
        resume = self.warm_start and self.initialized_
        with self._transaction(resume=resume):
            targets = self._read(X, y, sample_weight, resume=resume)
            if groups is None and (cases := self._as_cases(X, targets)):
                X, y, sample_weight = cases
                targets = self._read(X, y, sample_weight, resume=resume)
            train, valid = self.get_split_datasets(
                X, y, targets=targets, groups=groups, X_val=X_val, y_val=y_val
            )
            self._prepare_network(train, valid, is_stream=False)
            self._run(X, y, train, valid, self.max_epochs)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on all these rows, with no validation.

        The built-in network takes its levels from the first call's rows, and each
        column's scale from the first call in which that column varies.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
        classes : array-like, default=None
            All the labels that will occur. The first call needs it unless its ``y``
            has them all.

        Returns
        -------
        self
        """
        self._check_params()
        is_balanced = isinstance(self.class_weight, str)
        needed = "a dict for partial_fit, since one chunk cannot show the balance"
        require(not is_balanced, "class_weight", self.class_weight, needed)
        resume = self.initialized_
        with self._transaction(resume=resume):
            targets = self._read(
                X, y, sample_weight, classes, resume=resume, is_stream=True
            )
            train = targets.attach(self._get_encoded_rows(X, y))
            self._cross_fit(train, partial(find_units, train, None), keep=False)
            if self._stack is not None:
                train = self._stack.attach(train, self._stack.score_rows(train))
            self._prepare_network(train, None, is_stream=True)
            self._run(X, y, train, None, 1)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable label of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """Return each row's probabilities, by ``classes_``, in the module's dtype.

        A dict of a row's values by column gives an array of one row.
        """
        return self._logits(X).softmax(dim=1).numpy()

    def predict_log_proba(self, X: Any) -> NDArray[np.floating]:
        """Return the logarithms of the probabilities, computed without underflow."""
        return self._logits(X).log_softmax(dim=1).numpy()

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy. A recased or padded label counts as its class."""
        self.check_is_fitted()
        return float(super().score(X, respell_labels(y, self.classes_), sample_weight))

    def encode(self, X: Any) -> dict[str, torch.Tensor]:
        """Return the arguments that the built-in ``module_`` takes for these rows.

        They are dense tensors on the CPU, as :func:`torch.export.export` wants them.
        """
        self.check_is_fitted()
        require(self.module is None, "To encode rows, module", self.module, "None")
        inputs = as_arguments(self.get_dataset(X).batch()[0])
        return {name: part.to_dense() for name, part in inputs.items()}

    def get_dataset(self, X: Any, y: Any = None) -> Rows:
        """Return the checked and encoded rows of ``X``."""
        return self._as_rows(X)

    def get_split_datasets(
        self, X: Any, y: Any = None, **fit_params: Any
    ) -> tuple[Rows, Rows | None]:
        """Return the training rows, and the validation rows or None.

        It takes the arguments of :meth:`fit`, on a fitted net.
        """
        groups, valid, y_val = map(fit_params.get, ["groups", "X_val", "y_val"])
        targets = fit_params.get("targets")
        if targets is None:
            self.check_is_fitted()
            targets = self._read(X, y, fit_params.get("sample_weight"), resume=True)
        rows = train = targets.attach(self._get_encoded_rows(X, y))
        # Hashing the rows takes time, and a user's module may not need it.
        get_units = cache(partial(find_units, rows, groups))
        self._cross_fit(rows, get_units, keep=self._is_training)
        split: Any = self.train_split if valid is None else None
        if callable(split):
            train, valid = split_by_splitter(rows, split, groups, self._seed)
        elif split:
            n_members = self._count_members(len(rows))
            train, valid = split_by_share(
                rows, split, get_units(), n_members, self._seed
            )
        if valid is not None and not isinstance(valid, Rows):
            other = self._get_encoded_rows(valid, y_val)
            labels = as_labels(valid, len(other), y_val)
            valid = targets.of_other_rows(labels, self.classes_).attach(other)
        is_stacked = self._stack is not None if self.initialized_ else self.stacking
        if self._encoder is None or not is_stacked:
            return train, valid
        units = get_units()[rows.index.searchsorted(train.index)]
        return self._stack_rows(train, valid, units)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.module is None
        return tags

    def _check_params(self) -> None:
        self.check_training_readiness()
        for name in self.get_params(deep=False):
            self._check_name(name)
        check_params(vars(self), _ALLOWED)
        require(self.stacking in (True, False), "stacking", self.stacking, "a boolean")
        needed = "a class such as torch.optim.SGD"
        require(callable(self.optimizer), "optimizer", self.optimizer, needed)
        if not callable(self.train_split):
            check_params(vars(self), {"train_split": [Between(0, 0.99), None, False]})
        if self.module is not None:
            check_params(vars(self), {"n_members": [1, "auto"]})
            check_params(vars(self), {"categorical_features": ["from_dtype", None]})
            check_params(vars(self), {"text_features": ["auto", None]})

    def _check_input(self, X: Any, *, reset: bool) -> Any:
        read = read_for_network if self.module is None else read_for_module
        return read(self, X, reset=reset)

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
        *,
        resume: bool,
        is_stream: bool = False,
    ) -> Targets:
        """Check the data. A new fit also learns its classes and encoding from it."""
        self.check_data(X, y)
        source = self._check_input(X, reset=not resume)
        labels = as_labels(source, count_rows(source), y)
        if not resume:
            self.classes_ = _check_classes(labels if classes is None else classes)
        elif classes is not None:
            same = np.array_equal(np.unique(classes), self.classes_)
            require(same, "classes", classes, f"{self.classes_}, as before")
        targets = Targets.of(labels, self.classes_, sample_weight, self.class_weight)
        if not resume:
            self._seed = draw_seed(self.random_state)
            self._training_state = TrainingState(np.random.default_rng(self._seed))
            self._encoder = self._stack = None
            if self.module is None:
                self._encoder = fit_encoder(
                    source,
                    targets.index,
                    self.categorical_features,
                    self.text_features,
                    len(self.classes_),
                    is_stream,
                    has_ngrams=self.stacking and not is_stream,
                )
        return targets

    def _as_rows(self, X: Any) -> Rows:
        if isinstance(X, Rows | ModuleInput):
            return X if isinstance(X, Rows) else encoded_rows(X)
        rows = as_rows(self._check_input(X, reset=False), self._encoder)
        return rows if self._stack is None else self._stack.attach(rows)

    def _get_encoded_rows(self, X: Any, y: Any) -> Rows:
        """Return the rows without the scores of any stack."""
        rows = self._as_rows(self.get_dataset(X, y))
        return rows if self._stack is None else self._stack.detach(rows)

    def _cross_fit(
        self, train: Rows, get_units: Callable[[], Indices], keep: bool
    ) -> None:
        """Fill in any statistics of rare levels."""
        if self._encoder is None or not self._encoder.has_rare_levels:
            return
        updated = self._encoder.cross_fit(train, get_units(), len(self.classes_))
        if keep:
            self._encoder = updated

    def _stack_rows(
        self, train: Rows, valid: Rows | None, units: Indices
    ) -> tuple[Rows, Rows | None]:
        """Fit the stack on the training rows, and attach its scores to all rows."""
        assert self._encoder is not None
        stack, scores = fit_stack(
            train,
            units,
            np.log(train.compute_class_shares(len(self.classes_))),
            n_levels=self._encoder.n_levels,
            sparse_width=self._encoder.projected_width,
            is_validated=valid is not None,
            previous=self._stack,
            seed=self._seed,
        )
        if not stack.stage_count:
            return train, valid
        if self._is_training:
            self._stack = stack
        return stack.attach_to_split(train, valid, scores)

    def _as_cases(self, X: Any, targets: Targets) -> tuple[Any, Any, Any] | None:
        """Return the ``X``, ``y`` and weights that a frequency table stands for."""
        # A splitter or a sampler may name rows by their positions.
        has_sampler = any(
            name.endswith("sampler") and value is not None
            for name, value in vars(self).items()
        )
        counts = targets.sample_weight
        if callable(self.train_split) or has_sampler or not np.ptp(counts.round()):
            return None
        source = self._check_input(X, reset=False)
        cases = find_cases(targets.attach(as_rows(source, self._encoder)), counts)
        if cases is None:
            return None
        rows, weights = cases
        return take_rows(X, source, rows), self.classes_[targets.codes[rows]], weights

    def _count_members(self, n_rows: int) -> int:
        if self.initialized_:
            return self._training_state.n_members
        if self._encoder is None:
            return 1
        return (
            auto_members(n_rows) if isinstance(self.n_members, str) else self.n_members
        )

    def _prepare_network(
        self, train: Rows, valid: Rows | None, is_stream: bool
    ) -> None:
        """Choose a new net's defaults, or adapt a fitted network to more rows."""
        if not self.initialized_:
            self._recipe = self._choose_recipe(train, valid, is_stream)
        elif self._encoder is not None:
            self.module_.fit_constant_columns(lambda: sample_inputs(train)["X"].numpy())

    def _choose_recipe(
        self, train: Rows, valid: Rows | None, is_stream: bool
    ) -> Recipe:
        if self._encoder is None:
            return Recipe()
        return Recipe.for_network(
            train,
            len(self.classes_),
            n_members=self._count_members(len(train)),
            n_levels=self._encoder.n_levels,
            n_stages=self._stack.stage_count if self._stack else 0,
            has_trees=bool(self._stack and self._stack.trees),
            is_validated=valid is not None,
            is_stream=is_stream,
            seed=self._seed,
        )

    def _logits(self, X: Any) -> torch.Tensor:
        self.check_is_fitted()
        parts = [class_logits(output) for output in self.forward_iter(X)]
        logits = (parts[0] if len(parts) == 1 else torch.cat(parts)).detach().cpu()
        if not float(logits.max()) < math.inf:
            raise ValueError(
                "The module returned NaN or infinity. Check X for NaN and for values "
                "far outside the training data."
            )
        return self._training_state.apply_calibration(logits)


def _check_classes(labels: ArrayLike) -> NDArray[Any]:
    if len(classes := np.unique(labels)) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()}; a classifier needs two or "
            "more. With partial_fit, name them all in classes."
        )
    check_class_spellings(classes.tolist())
    return classes
