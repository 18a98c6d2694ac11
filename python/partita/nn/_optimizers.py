"""The optimizers, with MindSpore's arguments."""

from collections.abc import Sequence

from partita import ops
from partita._tensor import Tensor
from partita._types import DType
from partita.nn._optimizer import LearningRate, Optimizer, Params, Rule, check_range


class SGD(Optimizer):
    """Gradient descent. The momentum starts as the first gradient."""

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = check_range("momentum", momentum)
        self.dampening, self.nesterov = check_range("dampening", dampening), nesterov
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum, and no dampening")
        self.moments = self._new_state("moments") if momentum else ()

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        rate = rate.astype(dtype)
        share = (
            (1 - (self.global_step > 0).astype(dtype) * self.dampening) if self.dampening else None
        )

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            if decay:
                gradient = gradient + weight * decay
            if not self.moments:
                return [weight - gradient * rate]
            added = gradient if share is None else gradient * share
            moment = self.moments[place] * self.momentum + added
            step = moment * self.momentum + gradient if self.nesterov else moment
            return [weight - step * rate, moment]

        return update


class Momentum(SGD):
    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(params, learning_rate, momentum, 0, weight_decay, use_nesterov, loss_scale)


class Moments(Optimizer):
    """Keeps running means of the gradient and of its square."""

    def _start(self, beta1: float, beta2: float, eps: float) -> None:
        self.beta1, self.beta2 = check_range("beta1", beta1, 1), check_range("beta2", beta2, 1)
        self.eps = check_range("eps", eps)
        self.moment1, self.moment2 = self._new_state("moment1"), self._new_state("moment2")

    def _moments(self, place: int, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return (
            self.moment1[place] * self.beta1 + gradient * (1 - self.beta1),
            self.moment2[place] * self.beta2 + gradient * gradient * (1 - self.beta2),
        )


class Adam(Moments):
    """Kingma and Ba's Algorithm 1. Weight decay joins the gradient. `use_locking` has no effect."""

    _corrects_eps = True

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._start(beta1, beta2, eps)
        self.use_nesterov = use_nesterov

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        # The corrections for the moments' start at zero go into two scalars.
        steps = (self.global_step + 1).astype(rate.dtype)
        root = ops.sqrt(1 - self.beta2**steps)
        rate = (rate * root / (1 - self.beta1**steps)).astype(dtype)
        eps = (root * self.eps).astype(dtype) if self._corrects_eps else self.eps

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            if decay:
                gradient = gradient + weight * decay
            mean, square = self._moments(place, gradient)
            ahead = mean * self.beta1 + gradient * (1 - self.beta1) if self.use_nesterov else mean
            return [weight - ahead / (ops.sqrt(square) + eps) * rate, mean, square]

        return update


class AdamW(Adam):
    """Loshchilov and Hutter's, as PyTorch has it: weights decay apart from Adam's step."""

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, learning_rate, *betas, eps, weight_decay=weight_decay)

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        adam, rate = super()._rule(rate, dtype), rate.astype(dtype)

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            return adam(place, weight * (1 - rate * decay) if decay else weight, gradient, 0)

        return update


class AdamWeightDecay(Moments):
    """BERT's variant: weight decay acts beside the moments, whose start is not corrected for."""

    def __init__(
        self,
        params: Params,
        learning_rate: LearningRate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, 1.0)
        self._start(beta1, beta2, eps)

    def _rule(self, rate: Tensor, dtype: DType) -> Rule:
        rate = rate.astype(dtype)

        def update(place: int, weight: Tensor, gradient: Tensor, decay: float) -> Sequence[Tensor]:
            mean, square = self._moments(place, gradient)
            step = mean / (ops.sqrt(square) + self.eps)
            return [weight - (step + weight * decay if decay else step) * rate, mean, square]

        return update
