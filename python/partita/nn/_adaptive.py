"""Optimizers for large batches, large tables and little memory. Norms are of whole weights."""

from collections.abc import Callable, Sequence

from partita import ops
from partita._tensor import Parameter, Tensor
from partita._types import DType
from partita.nn._cell import Cell
from partita.nn._optimizer import LearningRate, Optimizer, Params, Rule, check_range
from partita.nn._optimizers import Moments


def _norm(x: Tensor) -> Tensor:
    return ops.sqrt(ops.square(x).sum())


def _root_mean_square(x: Tensor) -> Tensor:
    return ops.sqrt(ops.square(x).mean())


class Lamb(Moments):
    """You and others, 2019: Adam's step, scaled to the norm of its weight by a ratio of at most
    10."""

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, 1.0)
        self._start(beta1, beta2, eps)

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        steps = (self.global_step + 1).astype(rate.dtype)
        first, second = ((1 - beta**steps).astype(dtype) for beta in (self.beta1, self.beta2))
        rate = rate.astype(dtype)

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            mean, square = self._moments(place, gradient)
            step = mean / first / (ops.sqrt(square / second) + self.eps) + weight * decay
            size, length = _norm(weight), _norm(step)
            trust = ops.select((size > 0) & (length > 0), ops.minimum(size / length, 10), 1)
            return [weight - step * (rate * trust), mean, square]

        return update


class FTRL(Optimizer):
    """Follow the regularised leader (McMahan and others, 2013). `l1` makes weights exactly zero.
    `use_locking` has no effect."""

    def __init__(
        self,
        params: Params,
        initial_accum: float = 0.1,
        learning_rate: float = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.power = check_range("minus lr_power", -lr_power)
        self.l1, self.l2 = check_range("l1", l1), check_range("l2", l2)
        self.moments = self._new_state("moments", check_range("initial_accum", initial_accum))
        self.linear = self._new_state("linear")

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        rate = rate.astype(dtype)

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            gradient = gradient + weight * decay if decay else gradient
            squares = self.moments[place] + gradient * gradient
            old, new = self.moments[place] ** self.power / rate, squares**self.power / rate
            linear = self.linear[place] + gradient - (new - old) * weight
            leader = (ops.sign(linear) * self.l1 - linear) / (new + 2 * self.l2)
            return [ops.select(abs(linear) > self.l1, leader, 0), squares, linear]

        return update


class AdaFactor(Optimizer):
    """Shazeer and Stern, 2018. Of a matrix's squared gradients it keeps only the means of the rows
    and of the columns. With `relative_step` it chooses its own learning rate."""

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate | None = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        *,
        loss_scale: float = 1.0,
    ) -> None:
        if (learning_rate is None) != relative_step or (warmup_init and not relative_step):
            raise ValueError(
                "give either a learning_rate or relative_step, which warmup_init needs"
            )
        super().__init__(
            0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale
        )
        self.eps, self.clip_threshold, self.decay_rate = eps, clip_threshold, decay_rate
        self.beta1 = check_range("beta1", beta1 or 0, 1)
        self.scale_parameter, self.relative_step, self.warmup_init = (
            scale_parameter,
            relative_step,
            warmup_init,
        )
        # A vector has all its squares among the rows.
        self.rows = self._new_state("rows", 0, lambda s: s[:-1] if len(s) > 1 else s)
        self.columns = self._new_state(
            "columns", 0, lambda s: s[:-2] + s[-1:] if len(s) > 1 else ()
        )
        self.moments = self._new_state("moments") if self.beta1 else ()

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        steps = (self.global_step + 1).astype(rate.dtype)
        if self.relative_step:
            rate = ops.minimum(steps * 1e-6 if self.warmup_init else 1e-2, ops.rsqrt(steps))
        rate, fresh = rate.astype(dtype), (steps**-self.decay_rate).astype(dtype)

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            squares, is_matrix = gradient * gradient + self.eps[0], weight.ndim > 1
            rows = (
                self.rows[place] * (1 - fresh)
                + (squares.mean(-1) if is_matrix else squares) * fresh
            )
            columns = self.columns[place] * (1 - fresh)
            if is_matrix:
                columns = columns + squares.mean(-2) * fresh
                shares = rows / rows.mean(-1, keepdims=True)
                step = gradient * ops.rsqrt(shares)[..., None] * ops.rsqrt(columns)[..., None, :]
            else:
                step = gradient * ops.rsqrt(rows)
            step = step / ops.maximum(_root_mean_square(step) / self.clip_threshold, 1)
            if self.moments:
                step = self.moments[place] * self.beta1 + step * (1 - self.beta1)
            size = (
                ops.maximum(_root_mean_square(weight), self.eps[1]) if self.scale_parameter else 1
            )
            new = weight - (step + weight * decay) * (rate * size)
            return [new, rows, columns, *([step] if self.moments else [])]

        return update


def _is_no_bias_or_norm(weight: Parameter) -> bool:
    return "LayerNorm" not in str(weight.name) and "bias" not in str(weight.name)


class LARS(Optimizer):
    """You and others, 2017. Before `optimizer` takes the gradient of a weight that `lars_filter`
    accepts, it is decayed and scaled to `coefficient` times the weight's norm."""

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_no_bias_or_norm,
    ) -> None:
        Cell.__init__(self, auto_prefix=False)
        self.opt, self.parameters = optimizer, optimizer.parameters
        self.epsilon, self.coefficient, self.use_clip = epsilon, coefficient, use_clip
        self._scaled = tuple(map(lars_filter, self.parameters))
        # It takes over the decay of those weights.
        self._decays = [
            optimizer.weight_decay if own is None else own for _, own in optimizer._settings
        ]
        optimizer._settings = [
            (group, 0.0 if scaled else own)
            for (group, own), scaled in zip(optimizer._settings, self._scaled, strict=True)
        ]

    def get_lr(self) -> Tensor:
        return self.opt.get_lr()

    def construct(self, gradients: Sequence[Tensor], only_if: Tensor | None = None) -> None:
        self.opt(
            [
                self._scale(*each) if self._scaled[each[0]] else each[1]
                for each in enumerate(gradients)
            ],
            only_if,
        )

    def _scale(self, place: int, gradient: Tensor) -> Tensor:
        opt, weight, decay = self.opt, self.parameters[place], self._decays[place]
        gradient = gradient / opt.loss_scale
        size, length = _norm(weight), _norm(gradient)
        trust = self.coefficient * size / (length + decay * size + self.epsilon)
        trust = ops.select((size > 0) & (length > 0), trust, 1)
        if self.use_clip:
            rate = opt._now(opt._group_rates.get(opt._settings[place][0], opt.learning_rate))
            trust = ops.minimum(trust / rate.astype(trust.dtype), 1)
        return (gradient + weight * decay) * (trust * opt.loss_scale)
