"""Random steps, legal and illegal, for every transformation.

A move looks at the kernel and yields calls as `(name, arguments)`. It is sent the kernel after
each, so that a move can be a short schedule. One that finds nothing to work on raises IndexError.
"""

import ast
import warnings

import xfbench as xb
from tests.fuzz.arithmetic import STORED
from tests.fuzz.kernels import words
from tests.fuzz.products import ROWS
from tests.fuzz.reading import parsed
from tests.fuzz.stencils import TIME

TAGS = ["g.0", "g.0", "g.1", "l.0", "l.0", "l.0", "l.1", "l.auto", "unr", "ilp", "ilp.seq", "vec"]
TYPES = ["uint8", "int16", "int32", "uint32", "int64", "float16", "bfloat16", "float32", "float64"]
PARTS = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Call, ast.Compare)
MOVES = {}


def move(weight, edgy=None):
    """`edgy` is the weight for kernels at the edges of the types, if that is another."""

    def register(function):
        MOVES[function] = weight, edgy or weight / 2
        return function

    return register


def work(k):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xb.Notice)
        return [s for s in (xb.expand_subst(k) if k.rules else k).statements if s.writes]


def free_variables(expr):
    return words(str(expr))


def plain_loop(rng, k, among=None):
    return rng.choice(
        [loop for loop in (k.loops if among is None else among) if loop not in k.tags]
    )


def some(rng, items, least=1, most=3):
    items = list(items)
    if len(items) < least:
        raise IndexError
    return rng.sample(items, rng.randint(least, min(most, len(items))))


def nested(rng, k, count, most=None):
    statement = rng.choice([s for s in work(k) if len(s.nest) >= count])
    return some(rng, statement.nest, count, most or count)


def query(rng, k, loop=None):
    statement = rng.choice([s for s in work(k) if loop is None or loop in s.nest])
    target = statement.target.name
    return rng.choice([f"id:{statement.id}", f"id:{statement.id}", f"writes:{target}"])


def maybe_within(rng, k, loop):
    return {"within": query(rng, k, loop)} if rng.random() < 0.15 else {}


def new(k, base):
    return next(f"{base}{n}" for n in range(999) if f"{base}{n}" not in k.names())


def temporaries(k):
    return [name for name, array in k.arrays.items() if array.temporary]


def length(rng):
    return rng.choice([1, 2, 2, 3, 3, 4, 4, 5])


def reduction_loop(rng, k):
    return rng.choice([loop for s in k.statements for loop in s.reduction_loops])


@move(12, 8)
def split(rng, k):
    loop = plain_loop(rng, k)
    arguments = {"split_iname": loop, "inner_length": length(rng), **maybe_within(rng, k, loop)}
    if rng.random() < 0.4:
        arguments["inner_tag"] = rng.choice(["l.0", "l.1", "unr", "ilp", "ilp.seq", "vec"])
    if rng.random() < 0.2:
        arguments["slabs"] = [rng.randint(0, 1), rng.randint(0, 2)]
    yield "split_iname", arguments


@move(10)
def onto_grid(rng, k):
    statement = rng.choice(work(k))
    axis = next((n for n in "012" if f"g.{n}" not in map(k.tags.get, statement.nest)), "0")
    arguments = {"split_iname": plain_loop(rng, k, statement.loops), "inner_length": length(rng)}
    yield "split_iname", {**arguments, "outer_tag": f"g.{axis}", "inner_tag": f"l.{axis}"}


@move(4)
def vectorize(rng, k):
    statement, lanes = rng.choice(work(k)), rng.choice([2, 3, 4, 4, 4, 8, 16])
    loop = plain_loop(rng, k, statement.loops[-1:] + statement.nest[-1:])
    k = yield "split_iname", {"split_iname": loop, "inner_length": lanes, "inner_tag": "vec"}
    if rng.random() < 0.3:
        array = k.arrays[
            rng.choice([a for a in (statement.target, *statement.reads) if a.indices]).name
        ]
        rank = len(array.storage.axes)
        yield "split_array_axis", {"array_names": array.name, "axis_nr": rank - 1, "count": lanes}
        yield "tag_array_axes", {"ary_names": array.name, "dim_tags": "c," * rank + "vec"}


@move(2)
def chunk(rng, k):
    arguments = {"split_iname": plain_loop(rng, k), "num_chunks": rng.randint(1, 3)}
    yield "chunk_iname", {**arguments, "outer_tag": rng.choice([None, "g.0", "l.0"])}


@move(8, 6)
def tag(rng, k):
    yield "tag_inames", {"iname_to_tag": {plain_loop(rng, k): rng.choice(TAGS)}}


@move(1)
def untag(rng, k):
    yield "untag_inames", {"iname_to_untag": rng.choice(list(k.tags))}


@move(9, 12)
def reorder(rng, k):
    if rng.random() < 0.5:
        yield "prioritize_loops", {"loop_priority": nested(rng, k, 2, 4)}
    else:
        yield "interchange", dict(zip(("outer", "inner"), nested(rng, k, 2), strict=True))


@move(3)
def tile(rng, k):
    yield "tile", {"inames": nested(rng, k, 2), "sizes": [length(rng), length(rng)]}


@move(2)
def jam(rng, k):
    yield "unroll_and_jam", {"iname": plain_loop(rng, k), "factor": rng.randint(2, 3)}


@move(3)
def join(rng, k):
    yield "join_inames", {"inames": nested(rng, k, 2), "tag": rng.choice([None, None, "g.0"])}


@move(3)
def skew(rng, k):
    loop, other = nested(rng, k, 2)
    yield "skew", {"iname": loop, "by": other, "factor": rng.choice([1, 1, 2, -1])}


@move(3)
def shift(rng, k):
    loop, offset = rng.choice(k.loops), rng.choice([1, 1, -1, 2, -3, *k.sizes])
    within = {"within": query(rng, k, loop)} if rng.random() < 0.5 else {}
    yield "shift", {"iname": loop, "offset": offset, **within}


@move(3)
def reverse(rng, k):
    loop = rng.choice(k.loops)
    yield "reverse", {"iname": loop, **maybe_within(rng, k, loop)}


@move(2)
def remap(rng, k):
    (a, b), (c, d) = nested(rng, k, 2), (new(k, "wa"), new(k, "wb"))
    forms = [
        f"{c} = {a} + {b} and {d} = {a}",
        f"{c} = {a} + {b} and {d} = {a} - {b}",
        f"{c} = 2*{a} + 1 and {d} = -{b}",
    ]
    yield "map_domain", {"transform_map": f"{{[{a}, {b}] -> [{c}, {d}]: {rng.choice(forms)}}}"}


@move(3)
def by_schedule(rng, k):
    """Any schedule for neighbours, or one that isl's scheduler finds."""
    if rng.random() < 0.5:
        flags = {flag: rng.random() < 0.5 for flag in ("wavefront", "parallel")}
        tile = rng.choice([None, length(rng)])
        yield "isl_schedule", {"fuse": rng.choice(["smart", "max", "min"]), "tile": tile, **flags}
        return
    start, names, lines = rng.randrange(len(work(k))), (new(k, "wa"), new(k, "wb")), []
    for statement in work(k)[start : start + rng.randint(1, 3)]:
        forms = ["{0}", "{0} + 1", "{0} + {1}", "-{0}", "({0} + 2*{1}) // 3", "2*{0}"]
        values = (rng.choice(forms).format(*rng.choices(statement.loops, k=2)) for _ in names)
        loops = list(map("{} = {}".format, names, values))[: rng.randint(1, 2)]
        lines.insert(rng.choice([0, 9, 9]), f"{statement.id}: {', '.join(loops)}")
    yield "reschedule", {"schedule": lines}


@move(1)
def time_tiles(rng, k):
    loop = rng.choice([statement.nest[0] for statement in work(k) if statement.nest])
    arguments = {"time": loop, "steps": rng.randint(1, 3), "tile": rng.randint(2, 5)}
    skewed = {"method": "skewed", "lanes": rng.choice([1, 1, 2, 4])}
    how = skewed if rng.random() < 0.4 else {"group": length(rng)}
    yield "tile_time", arguments | how


@move(5)
def fuse(rng, k):
    first, second = some(rng, work(k), 2, 2)
    pairs = [pair for pair in zip(first.nest, second.nest, strict=False) if pair[0] != pair[1]]
    kept, gone = pairs[0]
    if rng.random() < 0.7:
        yield "fuse_loops", {"first": kept, "second": gone}
    else:
        yield "rename_iname", {"old_iname": gone, "new_iname": kept, "existing_ok": True}


@move(4)
def take_apart(rng, k):
    loop, choice = rng.choice(k.loops), rng.random()
    if choice < 0.5:
        yield "distribute", {"iname": loop, **maybe_within(rng, k, loop)}
    elif choice < 0.85:
        yield "duplicate_inames", {"inames": loop, "within": query(rng, k, loop)}
    else:
        yield "rename_iname", {"old_iname": loop, "new_iname": new(k, "v")}


@move(2)
def peel(rng, k):
    counts = {"first": rng.randint(0, 2), "last": rng.randint(0, 1)}
    yield "peel", {"iname": rng.choice(k.loops), **counts}


@move(2)
def cut(rng, k):
    *outer, loop = rng.choice([s for s in work(k) if s.nest]).nest[: rng.randint(1, 3)]
    at = rng.choice([2, *k.sizes, *(f"{name} + 1" for name in outer)])
    yield "cut_loop", {"iname": loop, "at": at}


@move(3)
def membership(rng, k):
    name = rng.choice(
        ["add_inames_for_unused_hw_axes", "remove_unused_inames", "make_reduction_inames_unique"]
    )
    if rng.random() < 0.4:
        yield "add_inames_to_insn", {"inames": rng.choice(k.loops), "insn_match": query(rng, k)}
    else:
        yield name, {}


@move(3)
def order(rng, k):
    first, second = (f"id:{statement.id}" for statement in some(rng, work(k), 2, 2))
    if rng.random() < 0.4:
        yield "add_dependency", {"insn_match": second, "depends_on": first}
    else:
        kind = rng.choice(["local", "global"])
        yield "add_barrier", {"insn_before": first, "synchronization_kind": kind}


@move(3)
def narrow(rng, k):
    size, choice = rng.choice(k.sizes), rng.random()
    if choice < 0.5:
        yield "fix_parameters", {size: rng.choice([0, 1, 4, 5, 6])}
    else:
        yield "assume", {"assumptions": size + rng.choice([" >= 2", " mod 2 = 0", " <= 5"])}


@move(5)
def realize(rng, k):
    statement = rng.choice([s for s in k.statements if s.reduction_loops])
    options = [{}, {"insn_id_filter": statement.id}, {"automagic_scans_ok": True}]
    yield "realize_reduction", rng.choice(options)


@move(2)
def scan_in_tiles(rng, k):
    statement = rng.choice([s for s in k.statements if s.reduction_loops])
    bounds = " ".join(str(c.expr) for r in statement.reductions for c in r.domain)
    loop = plain_loop(rng, k, [loop for loop in statement.loops if loop in words(bounds)])
    tags = {"outer_tag": rng.choice(["g.0", None]), "inner_tag": rng.choice(["l.0", None])}
    yield "split_iname", {"split_iname": loop, "inner_length": length(rng), **tags}
    yield "realize_reduction", {"automagic_scans_ok": True}


@move(5)
def tree(rng, k):
    arguments = {"split_iname": reduction_loop(rng, k), "inner_length": rng.choice([1, 2, 3, 5])}
    yield "split_iname", {**arguments, "inner_tag": rng.choice(["l.0", "l.0", "l.1"])}


@move(4)
def in_sub_groups(rng, k):
    """Often with a reduction, or rows, on so many work items that they make whole sub-groups."""
    items, choice = rng.choice([2, 4, 4, 6, 8]), rng.random()
    yield "use_sub_groups", {"size": rng.choice([2, 2, 4, 32])}
    if choice < 0.5:
        loop = reduction_loop(rng, k)
        yield "split_iname", {"split_iname": loop, "inner_length": items, "inner_tag": "l.0"}
    elif choice < 0.65:
        sizes = {"group_size": items, "groups": rng.choice([1, 2, 4])}
        yield "parallelize_reduction", {"iname": reduction_loop(rng, k), **sizes}
    elif choice < 0.8:
        yield from by_rows(rng, k)


@move(2)
def across_groups(rng, k):
    sizes = {"group_size": length(rng), "groups": rng.randint(1, 3)}
    yield "parallelize_reduction", {"iname": reduction_loop(rng, k), **sizes}


@move(2)
def name_terms(rng, k):
    statement = rng.choice([s for s in k.statements if s.reduction_loops])
    within, name = f"id:{statement.id}", new(k, "rule")
    if rng.random() < 0.5:
        arguments = {"inames": statement.reduction_loops[0], "subst_rule_name": name}
        yield "reduction_arg_to_subst_rule", {**arguments, "insn_match": within}
    else:
        arguments = {"within": within, "subst_name": name, "arguments": some(rng, statement.nest)}
        yield "extract_multiplicative_terms_in_sum_reduction_as_subst", arguments


def buffers(rng):
    return {"buffers": rng.randint(2, 4), "asynchronous": rng.random() < 0.7}


@move(4)
def storage(rng, k):
    name, choice = rng.choice(temporaries(k)), rng.random()
    if choice < 0.4:
        shape = [rng.randint(1, 3) for _ in k.arrays[name].shape] if choice < 0.15 else None
        yield "shrink_temporary", {"temp_var_names": name, "shape": shape}
    elif choice < 0.7:
        yield "double_buffer", {"temp_var_names": name, "ahead": choice < 0.6, **buffers(rng)}
    else:
        yield "fetch_ahead", {"temp_var_names": name}


@move(2)
def qualify(rng, k):
    if rng.random() < 0.5:
        yield "make_atomic", {"within": query(rng, k)}
    else:
        yield "use_constant_memory", {"array_names": rng.choice(list(k.arrays))}


@move(3)
def split_reduction(rng, k):
    name = rng.choice(["split_reduction_inward", "split_reduction_outward"])
    yield name, {"inames": reduction_loop(rng, k)}


@move(3, 8)
def hoist(rng, k):
    name = "hoist_invariant_multiplicative_terms_in_sum_reduction"
    yield name, {"reduction_inames": reduction_loop(rng, k)}


@move(4)
def privatize(rng, k):
    name = rng.choice(temporaries(k))
    loop = rng.choice([loop for s in work(k) if s.target.name == name for loop in s.loops])
    yield "privatize_temporaries_with_inames", {"privatizing_inames": loop, "only_var_names": name}


@move(3)
def address_space(rng, k):
    space = rng.choice(["local", "private", "global"])
    arguments = {"temp_var_names": rng.choice(temporaries(k)), "address_space": space}
    yield "set_temporary_address_space", arguments


def bounded_sweep(rng, k, statement, mentioned):
    """Loops to sweep. Most are split first, since a copy in fast memory needs a constant size."""
    sweep = []
    for loop in some(rng, [loop for loop in statement.nest if loop in mentioned], 1, 2):
        if loop not in k.tags and not loop.endswith("_inner") and rng.random() < 0.8:
            k = yield "split_iname", {"split_iname": loop, "inner_length": length(rng)}
            loop = f"{loop}_inner"
        sweep.append(loop)
    return sweep


@move(14)
def prefetch(rng, k):
    statement = rng.choice(work(k))
    access = rng.choice([access for access in statement.reads if access.indices])
    sweep = yield from bounded_sweep(rng, k, statement, free_variables(access))
    arguments = {"var_name": access.name, "sweep_inames": sweep}
    arguments["default_tag"] = rng.choice([None, "l.auto", "l.auto"])
    if rng.random() < 0.3:
        arguments["temporary_address_space"] = rng.choice(["local", "local", "private"])
    if rng.random() < 0.3:
        arguments["fetch_bounding_box"] = True
    k = yield "add_prefetch", arguments
    if rng.random() < 0.25:
        pipelining = rng.choice(["double_buffer", "fetch_ahead"])
        yield pipelining, {"temp_var_names": temporaries(k)[-1]}


@move(8)
def shared_tile(rng, k):
    """The usual schedule for a GPU: a group fetches a tile that all its work items read."""
    statement = rng.choice([s for s in work(k) if len(s.nest) > 1])
    spread, walked = some(rng, [loop for loop in statement.nest if loop not in k.tags], 2, 2)
    spread, walked = sorted((spread, walked), key=statement.nest.index)
    access = rng.choice([a for a in statement.reads if walked in free_variables(a)])
    tags = {"outer_tag": "g.0", "inner_tag": "l.0"}
    yield "split_iname", {"split_iname": spread, "inner_length": rng.randint(2, 4), **tags}
    yield "split_iname", {"split_iname": walked, "inner_length": rng.randint(2, 5)}
    sweep = [f"{loop}_inner" for loop in (spread, walked) if loop in free_variables(access)]
    arguments = {"var_name": access.name, "sweep_inames": sweep, "default_tag": "l.auto"}
    return (yield "add_prefetch", arguments)


@move(4)
def pipeline(rng, k):
    tiles = set(temporaries((yield from shared_tile(rng, k)))) - set(k.arrays)
    arguments = {"temp_var_names": sorted(tiles), "ahead": rng.random() < 0.8}
    yield "double_buffer", arguments | buffers(rng)


@move(3)
def whole_tiles(rng, k):
    statement = rng.choice([s for s in work(k) if s.reduction_loops])
    loop = plain_loop(rng, k, statement.loops)
    yield "split_iname", {"split_iname": loop, "inner_length": rng.randint(2, 4)}
    for name in dict.fromkeys(a.name for a in statement.reads if loop in free_variables(a)):
        yield "add_prefetch", {"var_name": name, "sweep_inames": f"{loop}_inner"}
    yield "round_up_tiles", {"inames": f"{loop}_inner"}


@move(3, 10)
def as_reduction(rng, k):
    statement = rng.choice([s for s in work(k) if s.target in s.reads])
    loops = [loop for loop in statement.loops if loop not in free_variables(statement.target)]
    yield "update_to_reduction", {"inames": some(rng, loops), "within": f"id:{statement.id}"}


@move(6, 6)
def all_nests_parallel(rng, k):
    """Nests that hand values on need barriers or launches between them."""
    outer_tag, size = rng.choice(["g.0", "g.0", None]), rng.randint(2, 4)
    for loop in dict.fromkeys(rng.choice(s.loops) for s in work(k)[::2] if s.loops):
        arguments = {"split_iname": loop, "inner_length": size, "inner_tag": "l.0"}
        yield "split_iname", {**arguments, "outer_tag": outer_tag}


@move(6, 14)
def precompute(rng, k):
    statement = rng.choice(work(k))
    if not k.rules or rng.random() < 0.2:
        access, name = rng.choice([a for a in statement.reads if a.indices]), new(k, "rule")
        parameters = [f"e{number}" for number in range(len(access.indices))]
        template = f"{access.name}[{', '.join(parameters)}]"
        k = yield (
            "extract_subst",
            {"subst_name": name, "template": template, "parameters": parameters},
        )
    else:
        name = rng.choice(list(k.rules))
    sweep = yield from bounded_sweep(rng, k, statement, statement.nest)
    arguments = {"sweep_inames": sweep, "default_tag": rng.choice([None, None, "l.auto"])}
    yield "precompute", {"subst_use": name, **arguments, **maybe_renamed(rng, k)}


def maybe_renamed(rng, k):
    """A type for a new temporary, or a name that an earlier state had."""
    gone = [name for name in k.states[0].arrays if name not in k.arrays]
    chosen = {"dtype": rng.choice(TYPES)} if rng.random() < 0.25 else {}
    return chosen | ({"temporary_name": rng.choice(gone)} if gone and rng.random() < 0.7 else {})


@move(1, 8)
def recompute(rng, k):
    """A temporary becomes a rule, and the rule a temporary again."""
    known = set(k.rules)
    k = yield "assignment_to_subst", {"lhs_name": rng.choice(temporaries(k))}
    name = rng.choice([name for name in k.rules if name not in known])
    yield "precompute", {"subst_use": name, **maybe_renamed(rng, k)}


@move(1, 8)
def name_part(rng, k):
    """Any part of an expression, of an index too, becomes a rule and perhaps a temporary."""
    statement, name = rng.choice(work(k)), new(k, "rule")
    parts = [node for node in ast.walk(parsed(str(statement.value))) if isinstance(node, PARTS)]
    template = ast.unparse(rng.choice(parts))
    parameters = [loop for loop in statement.nest if loop in words(template) and rng.random() < 0.8]
    yield "extract_subst", {"subst_name": name, "template": template, "parameters": parameters}
    if rng.random() < 0.8:
        yield "precompute", {"subst_use": name}


@move(1, 10)
def fix_scalar(rng, k):
    name = rng.choice(list(k.scalars))
    yield "fix_parameters", {name: rng.choice([0, 1, 2, -1, 20, 127, 300, 70000, 0.5, 0.1])}


@move(1, 5)
def unroll(rng, k):
    yield "tag_inames", {"iname_to_tag": {plain_loop(rng, k): "unr"}}


def give_types(rng, k, types):
    """Some of the open arguments get their types now, and not from the data."""
    names = some(rng, [name for name in types if name in (*k.arrays, *k.scalars)], 1, 6)
    yield "add_dtypes", {"dtype_dict": {n: STORED.get(types[n], types[n]) for n in names}}


@move(3, 6)
def rules(rng, k):
    if k.rules and rng.random() < 0.4:
        yield "expand_subst", {}
    else:
        yield "assignment_to_subst", {"lhs_name": rng.choice(temporaries(k))}


@move(4)
def buffer(rng, k):
    statement = rng.choice(work(k))
    loops = yield from bounded_sweep(rng, k, statement, free_variables(statement.target))
    arguments = {"var_name": statement.target.name, "buffer_inames": loops}
    yield "buffer_array", {**arguments, "default_tag": rng.choice([None, "l.auto"])}


@move(4)
def layout(rng, k):
    array = rng.choice([array for array in k.arrays.values() if array.shape])
    name, axis, choice = array.name, rng.randrange(len(array.shape)), rng.random()
    if choice < 0.1:
        yield "pad_array", {"array_names": name}
    elif choice < 0.25:
        yield "add_padding", {"variable": name, "axis": axis, "align_bytes": 32}
    elif choice < 0.5:
        order = rng.sample(range(len(array.storage.axes)), len(array.storage.axes))
        yield "tag_array_axes", {"ary_names": name, "dim_tags": ",".join(f"N{n}" for n in order)}
    elif choice < 0.75:
        yield "split_array_axis", {"array_names": name, "axis_nr": axis, "count": length(rng)}
    else:
        yield "split_array_dim", {"arrays_and_axes": [[name, axis]], "count": length(rng)}


@move(2)
def swizzle(rng, k):
    """A tile whose rows are cut to a length that can be swizzled."""
    name = rng.choice([name for name in temporaries(k) if k.arrays[name].shape])
    last, count = k.arrays[name].storage.order[-1], rng.choice([2, 4, 8, 16])
    yield "split_array_axis", {"array_names": name, "axis_nr": last, "count": count}
    yield "swizzle_array", {"array_names": name, "chunk_bytes": rng.choice([4, 4, 8, 16])}


@move(1)
def unprivatize(rng, k):
    statement = rng.choice([s for s in work(k) if s.target.name in temporaries(k)])
    loop = rng.choice([n for n in statement.nest if n in free_variables(statement.target)])
    arguments = {"privatizing_inames": loop, "only_var_names": statement.target.name}
    yield "unprivatize_temporaries_with_inames", arguments


@move(1)
def concatenate(rng, k):
    names = some(rng, [name for name in temporaries(k) if k.arrays[name].shape], 2)
    yield "concatenate_arrays", {"array_names": names}


@move(1)
def collect_factors(rng, k):
    k = yield "realize_reduction", {}
    yield "collect_common_factors_on_increment", {"var_name": rng.choice(temporaries(k))}


@move(4)
def move_stage(rng, k):
    """A producer goes into a loop of a reader, or that reader into a loop of the producer."""
    written = {s.target.name: s for s in work(k)}
    pairs = [(written[a.name], s) for s in work(k) for a in s.reads if a.name in written]
    moved, host = rng.choice(pairs)[:: rng.choice([1, 1, -1])]
    arguments = {"producer": moved.target.name, "loop": rng.choice(host.nest)}
    yield "compute_at", {**arguments, "slide": rng.choice([None, None, False])}


@move(3)
def by_rows(rng, k):
    rows = some(rng, rng.choice(work(k)).loops, 1, 1)
    counts = {"items": rng.randint(1, 4), "rows_per_group": rng.choice([1, 1, 2])}
    arguments = {"vector": rng.choice([1, 1, 2, 4]), "max_length": rng.choice([None, 9, 9])}
    keep = rng.choice(["auto", "auto", "local", "none"])
    yield "fuse_rows", {"rows": rows, **counts, **arguments, "keep": keep}


@move(1)
def online(rng, k):
    yield "fuse_reductions", {"loop": reduction_loop(rng, k), "block": rng.randint(1, 3)}


@move(0.3)
def tensor_cores(rng, k):
    """A product onto warps, from global memory or from tiles, with its edges rounded up or not."""
    nest = rng.choice([s.nest for s in work(k) if len(s.nest) > 2])
    loops = [*rng.sample(nest[:2], 2), nest[-1]]
    wide = rng.choice([None, None, *(f"mma.m16n8k{n}.f64" for n in (4, 8, 16))])
    arguments = {"instruction": wide if k.types.get("a") == "float64" else None}
    arguments |= {"tiles": [rng.choice([1, 1, 2]), rng.choice([1, 1, 2])]}
    if rng.random() < 0.4:
        arguments |= {"lanes": rng.choice(["l.0", "l.0,l.1"])}
        tags = rng.choice([None, "g.1,g.0", "g.1,g.0", "g.0,for"])
        yield "tensorize", {"inames": loops, "outer_tags": tags, **arguments}
        return
    lengths = [rng.choice([16, 16, 32]), rng.choice([8, 16]), rng.choice([4, 16, 16, 32])]
    k = yield "tile", {"inames": loops, "sizes": lengths, "outer_tags": "g.1,g.0,for"}
    inner, outer = ([f"{loop}_{part}" for loop in loops] for part in ("inner", "outer"))
    for name in [name for name in "ab" if name in k.arrays and rng.random() < 0.9]:
        fetch = {"var_name": name, "fetch_outer_inames": outer, "default_tag": "l.auto"}
        used = words(" ".join(str(a) for s in work(k) for a in s.reads if a.name == name))
        yield "add_prefetch", {**fetch, "sweep_inames": [loop for loop in inner if loop in used]}
    tags = rng.choice([None, "l.2,l.1", "l.1,for", "unr,unr"])
    k = yield "tensorize", {"inames": inner, "outer_tags": tags, **arguments}
    for name in [name for name in ("a_fetch", "b_fetch") if name in k.arrays]:
        if (how := rng.random()) < 0.3:
            yield "pad_array", {"array_names": name, "elements": rng.choice([1, 4, 8])}
        elif how < 0.5:
            yield "swizzle_array", {"array_names": name, "chunk_bytes": rng.choice([8, 16])}
    if rng.random() < 0.4:
        parts = (f"{loop}_{part}" for loop in inner[:2] for part in ("outer", "tile", "slot"))
        yield "round_up_tiles", {"inames": ["lane", *parts]}


def spread_fold(rng, k):
    loop = rng.choice([s.loops[-1] for s in work(k) if s.target.name.endswith("_next")])
    sizes = {"group_size": rng.choice([1, 3, 9]), "groups": rng.randint(1, 2)}
    yield "parallelize_reduction", {"iname": loop, **sizes}


STAGE_MOVES = [move_stage, move_stage, by_rows, online, online, spread_fold, spread_fold]


def random_move(rng, kernel, edgy, staged=False):
    if staged and rng.random() < 0.6:
        return rng.choice(STAGE_MOVES)(rng, kernel)
    if ROWS in kernel.loops and not kernel.tags:
        return tensor_cores(rng, kernel)
    if TIME in kernel.loops and not kernel.tags and rng.random() < 0.6:
        return rng.choice([time_tiles, time_tiles, by_schedule])(rng, kernel)
    return rng.choices(list(MOVES), [weights[edgy] for weights in MOVES.values()])[0](rng, kernel)
