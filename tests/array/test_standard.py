"""Each function of the array API standard against array-api-strict, in seeded random calls.

PARTITA_TEST_SCALE multiplies their number.
"""

import inspect
import operator
import os

import array_api_strict as strict
import numpy as np
import partita.array as xp
import pytest
from array_cases import ALL, CASES, Dice
from sharded_arrays import cut, spreading_on

SEEDS = range(len(ALL) * int(os.environ.get("PARTITA_TEST_SCALE", "1")))
# The standard leaves open which zero these give, or says only that it is 0.
ANY_ZERO = {
    "sign", "max", "min", "maximum", "minimum", "clip", "sort", "unique_values", "unique_counts",
    "unique_inverse", "unique_all", "sum", "mean", "cumulative_sum", "linspace",
}  # fmt: skip
# With infinities or NaN among complex numbers, the standard leaves their results open.
ONLY_FINITE = {"multiply", "divide", "pow", "square", "reciprocal", "sign"}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def converted(value, array, dtype):
    if isinstance(value, dict):
        return {key: converted(item, array, dtype) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(converted(item, array, dtype) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return array(np.array(value))
    return dtype(value) if isinstance(value, np.dtype) else value


def for_strict(value):
    return converted(value, strict.asarray, lambda dtype: getattr(strict, dtype.name))


def for_partita(value, dice):
    return converted(value, lambda x: cut(x, dice.between(0, 5)), lambda dtype: dtype)


def call(namespace, name, given):
    *args, keywords = given if isinstance(given[-1], dict) else (*given, {})
    return operator.attrgetter(name)(namespace)(*args, **keywords)


def compare(name, ours, theirs, where=True):
    if isinstance(theirs, tuple | list):
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        for pair in zip(ours, theirs, strict=True):
            compare(name, *pair)
    elif hasattr(theirs, "__array_namespace__"):
        assert isinstance(ours, xp.Array)
        compare_values(name, np.asarray(ours), np.from_dlpack(theirs), where)
    elif hasattr(theirs, "bits"):
        assert for_strict(ours._asdict()) == vars(theirs)
    else:
        assert for_strict(ours) == theirs


def compare_values(name, ours, theirs, where):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if name.startswith("empty"):
        return
    if ours.dtype.kind not in "fc":
        np.testing.assert_array_equal(ours, theirs)
        return
    ours, theirs = (x[np.broadcast_to(where, x.shape)] for x in (ours, theirs))
    sums = "." in name or name in ("matmul", "tensordot", "vecdot", "sum", "mean", "cumulative_sum")
    sizes = np.nan_to_num(np.abs(theirs), posinf=0)
    scale = sizes.max(initial=1) if sums else sizes + (name in ("logaddexp", "log1p", "expm1"))
    slack = 300 * np.finfo(ours.dtype).eps * scale
    for part in (np.real, np.imag):
        a, b = part(ours), part(theirs)
        good = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= slack)
        if not sums and name not in ANY_ZERO and ours.dtype.kind == "f":
            good &= (b != 0) | (np.signbit(a) == np.signbit(b))
        assert good.all(), f"{ours[~good][:5]} is not {theirs[~good][:5]}"


def without_choices(name, result, namespace):
    """A factorisation's vectors are unique only up to their signs, but their product is."""
    if name == "linalg.qr":
        return namespace.abs(result.R), result.Q @ result.R, namespace.conj(result.Q.mT) @ result.Q
    if name == "linalg.eigh":
        values, vectors = result
        return values, (vectors * values[..., None, :]) @ namespace.conj(vectors.mT)
    if name == "linalg.svd":
        u, s, vh = result
        rank = s.shape[-1]
        return (
            s,
            (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :],
            namespace.conj(u.mT) @ u,
            vh @ namespace.conj(vh.mT),
        )
    return (
        namespace.sort(result)
        if name == "unique_values" and result.dtype != namespace.bool
        else result
    )


def defined_for(name, given):
    arrays = (
        [np.asarray(x) for x in given if not isinstance(x, dict)]
        if name in ONLY_FINITE | {"log1p", "expm1"}
        else []
    )
    if not any(x.dtype.kind == "c" for x in arrays):
        return True
    return np.all([np.isfinite(x) for x in np.broadcast_arrays(*arrays)], 0)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_a_function_gives_what_array_api_strict_gives(name, ranks):
    spreading_on(ranks)
    for seed in SEEDS:
        dice = Dice(f"{name} {ranks}", seed)
        given = CASES[name](dice)
        theirs = without_choices(name, call(strict, name, for_strict(given)), strict)
        try:
            ours = without_choices(name, call(xp, name, for_partita(given, dice)), xp)
            compare(name, ours, theirs, defined_for(name, given))
        except Exception as error:
            error.add_note(f"seed {seed}: {name}{given}")
            raise


def functions_of(namespace, prefix=""):
    names = (name for name in namespace.__all__ if inspect.isfunction(getattr(namespace, name)))
    return {prefix + name for name in names if "strict" not in name and "__" not in name}


def test_every_function_has_cases_and_takes_the_standards_arguments():
    names = (
        functions_of(strict)
        | functions_of(strict.linalg, "linalg.")
        | functions_of(strict.fft, "fft.")
    )
    for name in names:
        ours, theirs = (operator.attrgetter(name)(namespace) for namespace in (xp, strict))
        assert name in CASES or ours is getattr(xp, name.removeprefix("linalg.")), name
        own = inspect.signature(ours).parameters
        for place, wanted in enumerate(inspect.signature(theirs).parameters.values()):
            if wanted.kind != wanted.KEYWORD_ONLY:
                assert list(own)[place] == wanted.name, name
            if wanted.default is not wanted.empty and "Undef" not in str(wanted.default):
                assert own[wanted.name].default == wanted.default, name


def test_the_namespace_describes_itself():
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert for_strict(ours.default_dtypes()) == theirs.default_dtypes()
    for kind in (None, "integral", ("bool", "complex floating")):
        assert for_strict(ours.dtypes(kind=kind)) == theirs.dtypes(kind=kind)
    assert ours.capabilities().keys() == theirs.capabilities().keys()
    x = xp.ones([1] * ours.capabilities()["max dimensions"], device=ours.default_device())
    assert float(xp.sum(x.to_device(ours.devices()[0]))) == 1
    assert x.__array_namespace__(api_version=xp.__array_api_version__) is xp


OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "pow", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor", "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift", "matmul": "matmul", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal", "neg": "negative",
    "pos": "positive", "abs": "abs", "invert": "bitwise_invert",
}  # fmt: skip


@pytest.mark.parametrize(("method", "name"), OPERATORS.items())
def test_an_operator_is_its_function_also_in_place(method, name):
    spreading_on(3)
    for seed in SEEDS:
        dice = Dice(method, seed)
        given = for_partita(CASES[name](dice), dice)
        expected = np.asarray(getattr(xp, name)(*given))
        np.testing.assert_array_equal(
            getattr(operator, f"__{method}__")(*given), expected, strict=True
        )
        first, in_place = given[0], getattr(operator, f"__i{method}__", None)
        if (
            in_place
            and isinstance(first, xp.Array)
            and (first.shape, first.dtype) == (expected.shape, expected.dtype)
        ):
            assert in_place(*given) is first
            np.testing.assert_array_equal(first, expected, strict=True)


def random_key(dice, shape):
    """Any of NumPy's, which include the standard's."""
    key, form = list(dice.key(shape)), dice.pick("basic", "basic", "mask", "arrays", "mixed")
    if form == "mask":
        return dice.values(bool, shape[: dice.between(0, len(shape))])
    if form == "arrays" and 0 not in shape:
        picked = dice.shape(0, 2)
        return tuple(dice.rng.integers(-n, n, dice.pick(picked, ())) for n in shape)
    if form == "mixed" and shape and 0 not in shape:
        key = [
            dice.pick(slice(None, None, -2), 0, dice.rng.integers(0, n, 1), slice(None))
            for n in shape
        ]
        axis = dice.between(0, len(shape) - 1)
        key[axis] = dice.pick(dice.values(bool, shape[axis]), dice.rng.permutation(shape[axis]))
    if dice.flag():
        key.insert(dice.between(0, len(key)), None)
    return tuple(key)


@pytest.mark.parametrize("ranks", [1, 3])
def test_indexing_and_assignment_are_numpys(ranks):
    spreading_on(ranks)
    for seed in range(30 * len(SEEDS)):
        dice = Dice(f"index {ranks}", seed)
        x = dice.array(most=4)
        key = random_key(dice, x.shape)
        ours, own_key = for_partita((x, key), dice)
        np.testing.assert_array_equal(ours[own_key], x[key], f"{x.shape} {key}", strict=True)
        picked = np.arange(x.size).reshape(x.shape)[key]
        distinct = np.unique(picked).size == picked.size  # Else either value may win.
        value = dice.values(
            x.dtype, picked.shape[dice.between(0, picked.ndim) :] if distinct else ()
        )
        ours[own_key] = for_partita(value, dice) if value.ndim or dice.flag() else value.item()
        x[key] = value
        np.testing.assert_array_equal(ours, x, f"{x.shape} {key} {value.shape}", strict=True)
