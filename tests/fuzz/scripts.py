"""Scripts: a kernel and its steps as data. Making, printing and shrinking them."""

import ast
import random
import warnings
from contextlib import suppress

import xfbench as xb
from tests.fuzz.arithmetic import IllTyped, Unspecified
from tests.fuzz.edges import EdgeWriter
from tests.fuzz.kernels import BY_NAME, Writer, words
from tests.fuzz.oracle import Oracle
from tests.fuzz.pipelines import PipelineWriter
from tests.fuzz.rare import RareWriter
from tests.fuzz.stencils import StencilWriter
from tests.fuzz.steps import give_types, random_move

#: Values of n and m: empty, single, smaller than a tile, and ragged over several tiles.
SIZES = [(4, 3), (0, 2), (2, 0), (1, 1), (2, 5), (3, 2), (6, 6), (7, 1), (9, 4)]
#: A proof that takes longer counts as unknown.
PROOF_SECONDS = 10
WRITERS = [Writer, Writer, RareWriter, EdgeWriter, EdgeWriter, EdgeWriter, PipelineWriter]


class Bug(Exception):
    """Its arguments are a kind, by which bugs are grouped, and the details."""


def evaluated(expr, sizes):
    """An expression of sizes, which prints as Python."""
    return eval(str(expr), {}, sizes)


def allowed_sizes(kernel):
    """Those of `SIZES` that the kernel's assumptions allow."""
    choices = ({name: {"n": n, "m": m}[name] for name in kernel.sizes} for n, m in SIZES)
    allowed = (s for s in choices if all(evaluated(c.expr, s) for c in kernel.assumptions))
    return list({str(sizes): sizes for sizes in allowed}.values())


def parts_of(script):
    """The arguments of `make_kernel` for the one kernel, or for the two that are fused."""
    name, arguments = script[0]
    return arguments["kernels"] if name == "fuse_kernels" else [arguments]


def types_of(script):
    """The type of each argument that is declared, or given by a step or by the data."""
    given = [part["open"] for part in parts_of(script)]
    # A scalar that is fixed while its type is open is a Python number.
    fixed = (pair for name, values in script if name == "fix_parameters" for pair in values.items())
    given += [{name: type(x).__name__ for name, x in fixed if any(name in own for own in given)}]
    given += [part["dtypes"] for part in parts_of(script)]
    given += [arguments["dtype_dict"] for name, arguments in script if name == "add_dtypes"]
    return {name: dtype for types in given for name, dtype in types.items()}


def _for_make_kernel(part):
    return {key: value for key, value in part.items() if key != "open" and value}


def _applied(kernel, name, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xb.Notice)
        if name == "make_kernel":
            return xb.make_kernel(**_for_make_kernel(arguments))
        if name != "fuse_kernels":
            return getattr(xb, name)(kernel, **arguments)
        kernels = [_applied(None, "make_kernel", part) for part in arguments["kernels"]]
        return xb.fuse_kernels(kernels, data_flow=arguments["data_flow"])


def kernel_of(script):
    kernel = None
    for step in script:
        kernel = _applied(kernel, *step)
    return kernel


def script_text(script):
    """Python that makes the script's kernel."""

    def call(name, arguments, *first):
        texts = (f"{key}={value!r}" for key, value in arguments.items())
        return f"xb.{name}({', '.join([*first, *texts])})"

    made = [call("make_kernel", _for_make_kernel(part)) for part in parts_of(script)]
    if script[0][0] == "fuse_kernels":
        flow = {"data_flow": script[0][1]["data_flow"]}
        made = [call("fuse_kernels", flow, f"[{', '.join(made)}]")]
    calls = [*made, *(call(name, arguments, "k") for name, arguments in script[1:])]
    return "\n".join(["import xfbench as xb", *(f"k = {text}" for text in calls)])


def is_proved(kernel):
    return xb.prove(kernel, timeout=PROOF_SECONDS).status == "proved"


def _first_step(writer):
    if isinstance(writer, PipelineWriter) or writer.chance(0.92):
        return "make_kernel", writer.arguments()
    parts = writer.parts()
    shared = sorted(words(parts[0]["instructions"]) & words(parts[1]["instructions"]))
    flow = [[name, 0, 1] for name in shared if name in parts[0]["dtypes"] and not name.isalpha()]
    return "fuse_kernels", {"kernels": parts, "data_flow": flow}


def _sound_original(rng, script, only=None):
    """An original that has a meaning, and its writer."""
    while True:
        writer = rng.choice(WRITERS)(rng)
        writer = StencilWriter(rng) if rng.random() < 0.04 else writer
        writer = only(rng) if only else writer
        script[:] = [_first_step(writer)]
        excuses = ["divides by zero"]
        try:
            Oracle(parts_of(script), types_of(script))
        except Unspecified as error:
            if isinstance(error, IllTyped):
                continue
            excuses.append("takes whole numbers")  # The oracle stopped before it had typed all.
        try:
            # A scalar with no type that is compared with loops alone is taken for a size.
            if set((kernel := kernel_of(script)).sizes) <= {"n", "m"}:
                return kernel, writer
        except xb.Error as error:
            # Two kernels may disagree on a shape, and `i - i` may be a divisor.
            if not (isinstance(error, xb.TransformError) or any(e in str(error) for e in excuses)):
                raise


def _after_move(move, kernel, script):
    """The kernel after a move, whose steps are added to `script`; None if it was refused."""
    sent = None
    while True:
        try:
            step = move.send(sent)
        except StopIteration:
            return kernel
        except IndexError:
            return None
        script.append(step)
        try:
            kernel = sent = _applied(kernel, *step)
        except xb.Error:
            return None


def grow(seed, script, seems_right=is_proved, only=None):
    """Fill `script` with a random kernel and steps. Gives the kernel, and whether it is affine.

    After a crash, `script` ends with the step that crashed. A few blind steps almost always break
    something, so most long scripts keep only steps that seem right until they near their end.
    `only` is a writer to take in place of all others.
    """
    rng = random.Random(seed)
    kernel, writer = _sound_original(rng, script, only)
    edgy = isinstance(writer, EdgeWriter)
    staged = isinstance(writer, PipelineWriter)
    moves = rng.randint(1, 3 if edgy or only else 5)
    careful = 0 if edgy or only else rng.choice([0, moves - 2, moves - 1, moves - 1, moves - 1])
    open_types = {name: t for part in parts_of(script) for name, t in part["open"].items()}
    typing = rng.randrange(2 * moves + 2)
    for number in range(moves + 1):
        if number == typing and open_types:
            length = len(script)
            if moved := _after_move(give_types(rng, kernel, open_types), kernel, script):
                kernel, length = moved, len(script)
            del script[length:]
        for _ in range(8 * (number < moves)):
            length = len(script)
            moved = _after_move(random_move(rng, kernel, edgy, staged), kernel, script)
            if moved and (number >= careful or seems_right(moved)):
                kernel = moved
                break
            del script[length:]
    return kernel, writer.affine


def _operands(text):
    """For each operation in an expression, longest first: its span, and what may replace it."""
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(text.encode("ascii", "replace").replace(b"?", b"_"))):
            if isinstance(node, ast.BinOp | ast.Call | ast.IfExp | ast.UnaryOp | ast.BoolOp):
                inner = [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
                inner = [n for n in inner if not isinstance(n, ast.Name | ast.Constant | ast.List)]
                for other in ("1", *(f"({text[n.col_offset : n.end_col_offset]})" for n in inner)):
                    yield text[: node.col_offset] + other + text[node.end_col_offset :]


def _smaller_parts(part):
    lines, domains = part["instructions"].split("\n"), part["domains"]

    def changed(lines=lines, domains=domains):
        text = "\n".join(lines)
        used = words(" ".join([text, *domains]))
        kept = {key: {n: v for n, v in part[key].items() if n in used} for key in BY_NAME}
        return {**part, **kept, "instructions": text, "domains": domains}

    for width in (8, 5, 4, 3, 2, 1):
        for start in range(len(lines) - width + 1):
            yield changed(lines=lines[:start] + lines[start + width :])
    for number, line in enumerate(lines):
        left, equals, right = line.partition("= ")
        right, brace, options = right.partition(" {")
        for simpler in _operands(right) if equals and not line.startswith("if") else ():
            new = f"{left}= {simpler}{brace}{options}"
            yield changed(lines=[*lines[:number], new, *lines[number + 1 :]])
    for number in range(len(domains)):
        yield changed(domains=domains[:number] + domains[number + 1 :])


def _smaller(script):
    for number in reversed(range(1, len(script))):
        yield script[:number] + script[number + 1 :]
    (name, arguments), *steps = script
    parts = parts_of(script)
    if name == "fuse_kernels":
        yield from ([("make_kernel", part), *steps] for part in parts)
    for number, part in enumerate(parts):
        for smaller in _smaller_parts(part):
            fused = {**arguments, "kernels": [*parts[:number], smaller, *parts[number + 1 :]]}
            yield [(name, fused if name == "fuse_kernels" else smaller), *steps]


def shrunk(script, still_fails):
    """A script from which nothing can be taken without `still_fails` becoming false."""
    while smaller := next(filter(still_fails, _smaller(script)), None):
        script = smaller
    return script
