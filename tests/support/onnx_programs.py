"""ONNX models with control flow. Each has its text, and for the input X the number of loops in its
plan and whether that is split."""

from arrays import distinct

X = distinct((40, 30))
_CONSTANTS = """<int64 three = {3}, int64 many = {50}, bool yes = {1}, float nine = {9},
    float zero = {0}, float two = {2}, int64 first = {0}, int64 step = {1}>"""
_GROW = """d = Mul(s, two)  top = ReduceMax <keepdims = 0> (d)  going = Less(top, nine)"""


def _model(outputs, nodes, loops, splits):
    return f"(float[40,30] x) => ({outputs}) {_CONSTANTS} {{ {nodes} }}", loops, splits


MODELS = {
    "counted": _model(
        "float[?,?] y, float[?,?,?] all",
        """y, all = Loop(three, yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool still, float[?,?] t, float[?,?] u) {
            still = Identity(c)  t = Sin(s)  u = Neg(s) }>""",
        1,
        False,
    ),
    "until": _model(
        "float[?,?] y",
        f"""y = Loop("", yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool going, float[?,?] d) {{ {_GROW} }}>""",
        1,
        False,
    ),
    "until, with stacked results": _model(
        "float[?,?] y, float[?] tops",
        f"""y, tops = Loop(many, yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool going, float[?,?] d, float top) {{ {_GROW} }}>""",
        1,
        True,
    ),
    "without a bound on its results": _model(
        "float[?,?] y, float[?] tops",
        f"""y, tops = Loop("", yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool going, float[?,?] d, float top) {{ {_GROW} }}>""",
        0,
        True,
    ),
    "growing": _model(
        "float[?,?] y",
        f"""y = Loop(many, yes, x) <body = b (int64 i, bool c, float[?,?] s)
            => (bool going, float[?,?] longer) {{
            {_GROW}  longer = Concat <axis = 0> (d, x) }}>""",
        0,
        True,
    ),
    "into a sequence": _model(
        "float[?,?] y",
        """rows = SplitToSequence <keepdims = 0> (x)  none = SequenceEmpty()
        some = Loop(three, yes, none) <body = b (int64 i, bool c, seq(float[?]) s)
            => (bool still, seq(float[?]) t) {
            still = Identity(c)  row = SequenceAt(rows, i)  t = SequenceInsert(s, row, first) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (some)""",
        0,
        False,
    ),
    "branch": _model(
        "float[?,?] y",
        """top = ReduceMax <keepdims = 0> (x)  large = Greater(top, nine)
        y = If(large) <then_branch = t () => (float[?,?] z) { z = Sin(x) },
                       else_branch = e () => (float[?,?] z) { z = Mul(x, nine) }>""",
        2,
        False,
    ),
    "branches of two shapes": _model(
        "float[?,?] y",
        """top = ReduceMax <keepdims = 0> (x)  large = Greater(top, nine)
        y = If(large) <then_branch = t () => (float[?,?] z) { z = Sin(x) },
                       else_branch = e () => (float[?,?] z) { z = Transpose(x) }>""",
        0,
        True,
    ),
    "a branch in a scan": _model(
        "float[?] y, float[?,?] all",
        """columns = Constant <value_ints = [1]> ()  start = ReduceMean <keepdims = 0> (x, columns)
        y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [1],
            body = b (float[?] s, float[?] column) => (float[?] t, float[?] u) {
                sum = ReduceSum <keepdims = 0> (column)  up = Greater(sum, zero)
                t = If(up) <then_branch = p () => (float[?] z) { z = Add(s, column) },
                            else_branch = q () => (float[?] z) { z = Tanh(s) }>  u = Neg(t) }>""",
        3,
        False,
    ),
    "sizes from data": _model(
        "float[?] y, int64[?] counts",
        """mask = Greater(x, zero)  places = NonZero(mask)  rows = Transpose(places)
        y = GatherND(x, rows)  rounded = Round(y)  kinds, a, b, often = Unique(rounded)
        most = ReduceMax <keepdims = 0> (often)  counts = Range(first, most, step)""",
        0,
        True,
    ),
}
