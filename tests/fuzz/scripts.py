"""Scripts: a kernel and its steps as data. Making, printing and shrinking them."""

import random
import warnings
from contextlib import suppress

import xfbench as xb
from tests.fuzz.kernels import Writer
from tests.fuzz.rare import RareWriter
from tests.fuzz.simulator import Original, TooLong, simulate
from tests.fuzz.steps import random_move
from xfbench.backends import build
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Step
from xfbench.ir.steps import apply_step, replay

#: Values of n and m: empty, single, smaller than a tile, and ragged over several tiles.
SIZES = [(4, 3), (0, 2), (2, 0), (1, 1), (2, 5), (3, 2), (6, 6), (7, 1), (9, 4)]


def allowed_sizes(kernel):
    """Those of `SIZES` that the kernel's assumptions allow."""
    choices = ({name: {"n": n, "m": m}[name] for name in kernel.sizes} for n, m in SIZES)
    allowed = (s for s in choices if all(evaluate(c.expr, s) for c in kernel.assumptions))
    return list({str(sizes): sizes for sizes in allowed}.values())


def kernel_of(script):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xb.Notice)
        return replay(script)


def script_text(script):
    """Python that makes the script's kernel."""
    (name, arguments), *steps = script
    lines = ["import xfbench as xb", f"k = xb.{Step(name, arguments)}"]
    for name, arguments in steps:
        lines.append(f"k = xb.{name}({', '.join(['k', *Step(name, arguments).argument_texts()])})")
    return "\n".join(lines)


def _seems_right(kernel):
    try:
        sizes = allowed_sizes(kernel)[:1]
        return not any(simulate(kernel, build(kernel), s, budget=20_000) for s in sizes)
    except (xb.CodegenError, xb.LimitError, TooLong):
        return False


def _sound_original(rng, script):
    """An original that reads nothing uninitialised, and whether it is affine."""
    while True:
        writer = rng.choice([Writer, Writer, RareWriter])(rng)
        script[:] = [("make_kernel", writer.arguments())]
        kernel = kernel_of(script)
        with suppress(TooLong):
            if not any(Original(kernel, s, budget=3000).faults for s in allowed_sizes(kernel)[:4]):
                return kernel, writer.affine


def _after_move(rng, kernel, script):
    """The kernel after a random move, whose steps are added to `script`; None if it was refused."""
    move, sent = random_move(rng, kernel), None
    while True:
        try:
            step = move.send(sent)
        except StopIteration:
            return kernel
        except IndexError:
            return None
        script.append(step)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", xb.Notice)
                kernel = sent = apply_step(kernel, *step)
        except xb.Error:
            return None


def grow(seed, script):
    """Fill `script` with a random kernel and steps. Gives the kernel, and whether it is affine.

    After a crash, `script` ends with the step that crashed. A few blind steps almost always break
    something, so most scripts keep only steps that simulate rightly until they near their end.
    """
    rng = random.Random(seed)
    kernel, affine = _sound_original(rng, script)
    moves = rng.randint(1, 5)
    careful = rng.choice([0, moves - 2, moves - 1, moves - 1, moves - 1])
    for number in range(moves):
        for _ in range(8):
            length = len(script)
            moved = _after_move(rng, kernel, script)
            if moved and (number >= careful or _seems_right(moved)):
                kernel = moved
                break
            del script[length:]
    return kernel, affine


def _smaller(script):
    for number in reversed(range(1, len(script))):
        yield script[:number] + script[number + 1 :]
    (name, arguments), *steps = script
    lines, domains = arguments["instructions"].split("\n"), arguments["domains"]

    def changed(lines=lines, domains=domains):
        text = "\n".join(lines)
        words = set("".join(c if c.isalnum() else " " for c in text).split())
        used = {
            key: {n: v for n, v in arguments[key].items() if n in words}
            for key in ("dtypes", "shapes")
        }
        return [(name, {**arguments, **used, "instructions": text, "domains": domains}), *steps]

    for width in (8, 5, 4, 3, 2, 1):
        for start in range(len(lines) - width + 1):
            yield changed(lines=lines[:start] + lines[start + width :])
    for number, line in enumerate(lines):
        left, equals, right = line.partition("= ")
        for start, stop in _operands(right) if equals and not line.startswith("if") else ():
            simpler = f"{left}= {right[:start]}1{right[stop:]}"
            yield changed(lines=[*lines[:number], simpler, *lines[number + 1 :]])
    for number in range(len(domains)):
        yield changed(domains=domains[:number] + domains[number + 1 :])


def _operands(text):
    """The spans of the calls and bracketed parts of an expression, longest first."""
    spans, opened = [], []
    for position, character in enumerate(text):
        if character == "(":
            opened.append(len(text[:position].rstrip("abcdefghijklmnopqrstuvwxyz")))
        elif character == ")":
            spans.append((opened.pop(), position + 1))
    return sorted(spans, key=lambda span: span[0] - span[1])


def shrunk(script, still_fails):
    """A script from which nothing can be taken without `still_fails` becoming false."""
    while smaller := next(filter(still_fails, _smaller(script)), None):
        script = smaller
    return script
