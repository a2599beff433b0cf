"""An exhaustive simulator: the judge of the prover and of the code generator.

`Original` runs a kernel as the sequential program that it means, by brute force. `Device` runs the
emitted tree, every work item of every group, and notes each conflict that no barrier orders, so
its findings hold for every interleaving. Neither uses isl, `proof/` or `runtime/`.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from types import MappingProxyType

from tests.fuzz.comparing import greatest_index
from tests.fuzz.values import NEUTRAL, Evaluator, Symbol, combined, converted, digest, same
from xfbench.ir.expr import Access, Const, Var, as_written, operands, operation
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import accesses, free_variables, rewrite, walk
from xfbench.ir.tree import positions
from xfbench.lowering.emitted import Assign, Exchange, For, Function, If, Unrolled
from xfbench.lowering.program import Commit, Wait
from xfbench.transforms.reductions.realize import realize

#: The kinds of fault that bear a witness out, but need have no effect on the results.
LATENT = ("instance", "lanes", "atomics")
#: From this seed on, some data is large enough to pass a test against any loop or literal.
WIDE = 200


class TooLong(Exception):
    """The simulation would take too many steps."""


@dataclass(frozen=True)
class Fault:
    """`kind` is "value", "race", "uninitialised", "bounds", "barrier", or one of `LATENT`.

    An "instance" fault says that an iteration of the original is missing or computed something
    else, going by the statements' claims of origin. A "lanes" fault is a conflict between the
    lanes of a `vec` loop, which does no harm if they happen to be emitted as a plain loop.
    An "atomics" fault is two unordered atomic updates of one cell, by different operators.
    """

    kind: str
    detail: str


class Machine(Evaluator):
    """Memory with inputs in it, which notices bad accesses."""

    def __init__(self, kernel, sizes, seed, budget):
        super().__init__()
        self.kernel, self.seed, self.budget = kernel, seed, budget
        self.env = {**{name: self.initial(name, ()) for name in kernel.scalars}, **sizes}
        self.shapes = {
            name: [self.number(extent, self.env) for extent in array.shape]
            for name, array in kernel.arrays.items()
        }
        self.memory, self.faults, self.instances = {}, {}, {}

    def fault(self, kind, detail):
        self.faults.setdefault(kind, Fault(kind, detail))

    def spend(self, steps=1):
        self.budget -= steps
        if self.budget < 0:
            raise TooLong

    def initial(self, name, index):
        mark = digest(name, index, self.seed)
        top = greatest_index(name)
        if name in self.kernel.arrays and self.kernel.arrays[name].dtype == "bool":
            return mark % 3 > 0
        scale = (1, 3, 4, 100, 400)[(mark // 7 if self.seed % 2 else self.seed) % 5]
        number = (mark % 7 - 3) * (scale if self.seed >= WIDE else 1)
        return Symbol(number if top is None else mark % (top + 1), mark)

    def cell(self, name, index, write):
        shape = self.shapes[name]
        if not all(0 <= i < extent for i, extent in zip(index, shape, strict=True)):
            self.fault("bounds", f"{name}{list(index)} is outside the shape {shape}")
        return name, index

    def read(self, name, index):
        value = self.memory.get(self.cell(name, index, False))
        if value is not None:
            return value
        if self.kernel.arrays[name].temporary:
            self.fault("uninitialised", f"{name}{list(index)} is read before it is written")
        return self.initial(name, index)

    def place(self, target, env):
        return target.name, tuple(self.number(index, env) for index in target.indices)

    def store(self, place, value):
        value = converted(self.kernel.arrays[place[0]].dtype, value)
        self.memory[self.cell(*place, True)] = value
        return value

    def results(self):
        arrays = self.kernel.arrays
        return {cell: v for cell, v in self.memory.items() if not arrays[cell[0]].temporary}


class Original(Machine):
    """The meaning of an original kernel."""

    def __init__(self, kernel, sizes, seed=0, budget=200_000):
        super().__init__(without_rules(kernel), sizes, seed, budget)
        # Loops are found by trying every value that the sizes and the constants might add up to.
        domains = [s.domain for s in self.kernel.statements]
        domains += [r.domain for s in self.kernel.statements for r in s.reductions]
        nodes = (node for domain in domains for c in domain for node in walk(c.expr))
        constants = (abs(node.value) for node in nodes if isinstance(node, Const))
        largest = max((c for c in constants if c < min(budget / 40, 10_000)), default=0)
        reach = int(largest) + sum(sizes[name] for name in kernel.sizes)
        self.candidates = range(-int(largest) - 1, reach + 8)
        self.plans = {}
        places, timed = positions(self.kernel.statements), []
        for statement in self.kernel.statements:
            if statement.kind != "assign":
                continue
            parts = [part for c in statement.domain for part in operands(c.expr, "and")]
            static = [part for part in parts if not accesses(part)]
            dynamic = [part for part in parts if accesses(part)]
            for env in self.points(statement.loops, self.plan(statement.loops, static), self.env):
                loops = [env[loop] for loop in statement.loops]
                time = [
                    x for pair in zip(places[statement.id], [*loops, 0], strict=False) for x in pair
                ]
                timed.append((time, statement, dynamic, env))
        for _, statement, dynamic, env in sorted(timed, key=lambda instance: instance[0]):
            if all(self.value(part, env) for part in dynamic):
                value = self.store(
                    self.place(statement.target, env), self.value(statement.value, env)
                )
                key = statement.id, frozenset((loop, env[loop]) for loop in statement.loops)
                self.instances[key] = value

    @staticmethod
    def plan(loops, conditions):
        """The conditions that can be tested once none, one, two, ... of `loops` have values."""
        plan = [[] for _ in range(len(loops) + 1)]
        # Data is read only where all the other conditions hold.
        for part in sorted(conditions, key=lambda part: bool(accesses(part))):
            needed = [n + 1 for n, loop in enumerate(loops) if loop in free_variables(part)]
            plan[len(loops) if accesses(part) else max(needed, default=0)].append(part)
        return plan

    def points(self, loops, plan, env):
        if not all(self.value(part, env) for part in plan[0]):
            return
        if not loops:
            self.spend()
            yield dict(env)
            return
        env = dict(env)
        self.spend(len(self.candidates) / 200)  # In deep nests nearly all values are tried in vain.
        for env[loops[0]] in self.candidates:
            for point in self.points(loops[1:], plan[1:], env):
                if env[loops[0]] in (self.candidates[0], self.candidates[-1]):
                    raise TooLong  # The loop may go on beyond the values that are tried.
                yield point

    def reduce(self, reduction, env):
        if id(reduction) not in self.plans:
            parts = [part for c in reduction.domain for part in operands(c.expr, "and")]
            self.plans[id(reduction)] = self.plan(reduction.loops, parts)
        total = NEUTRAL[reduction.op]
        if reduction.op in ("min", "max") and reduction.dtype.is_integer:
            total = reduction.dtype.range[reduction.op == "min"]
        elif reduction.dtype.is_float:
            total = float(total)  # As an accumulator does, it then overflows and does not wrap.
        for point in self.points(reduction.loops, self.plans[id(reduction)], env):
            total = combined(
                reduction.op, reduction.dtype, total, self.value(reduction.body, point)
            )
        return total


class Device(Machine):
    """What emitted code does on a device. `executed` counts each instance on each work item."""

    def __init__(self, code, sizes, seed=0, budget=200_000):
        super().__init__(code.program.kernel, sizes, seed, budget)
        self.statements = {statement.id: statement for statement in self.kernel.statements}
        self.launches, self.executed = 0, Counter()
        self.operator = "atomic"
        self.group = self.item = self.ids = self.lane = self.updating = None
        self.epochs, self.touched, self.lane_users = {}, {}, {}
        #: For each work item, its batches of copies that have not landed; the last is still open.
        self.batches, self.under_way = {}, set()
        for _ in self.run(code.body, dict(self.env), ()):
            self.fault("barrier", "a barrier stands outside every launch")

    def cell(self, name, index, write):
        super().cell(name, index, write)
        space = self.kernel.arrays[name].space
        if self.lane:
            vector, lane = self.lane
            users = self.lane_users.setdefault((vector, name, index), set())
            if any(other != lane and (write or wrote) for other, wrote in users):
                self.fault("lanes", f"{name}{list(index)}, in statement {vector[0]}")
            users.add((lane, write))
        if space == "private":
            return name, index, self.launches, self.group, self.item
        cell = (name, index, self.launches, self.group) if space == "local" else (name, index)
        if cell in self.under_way:
            self.fault("race", f"{name}{list(index)}, with a copy that has not landed")
        write = self.operator if self.updating == (name, index) else write
        mine = self.group, self.item, self.epochs.get(space, 0)
        seen = self.touched.setdefault(cell, {})
        for kind, others in seen.items():
            atomic = isinstance(write, str) and isinstance(kind, str)
            if (write or kind) and not (atomic and write == kind):
                for group, item, epoch in others:
                    if group != self.group or (item != self.item and epoch == mine[2]):
                        pair = f"{group}/{item} and {self.group}/{self.item}"
                        fault = "atomics" if atomic else "race"
                        self.fault(fault, f"{name}{list(index)}, between {pair}")
                        break
        seen.setdefault(write, set()).add(mine)
        return cell

    def run(self, body, env, iteration):
        """Run `body` for one work item, and yield each barrier with the iteration that it is in."""
        for node in body:
            if isinstance(node, Assign):
                self.assign(node, [env])
            elif isinstance(node, If):
                branch = node.body if self.value(node.condition, env) else node.otherwise
                yield from self.run(branch, env, iteration)
            elif isinstance(node, For):
                lower, upper = self.number(node.lower, env), self.number(node.upper, env)
                steps = range(lower, upper + 1, node.step)
                if node.mode == "vector":
                    self.assign(node.body[0], [{**env, node.loop: lane} for lane in steps])
                    continue
                for count, value in enumerate(steps):
                    self.spend()
                    yield from self.run(node.body, {**env, node.loop: value}, (*iteration, count))
            elif isinstance(node, Exchange):
                yield from self.exchange(node, env, iteration)
            elif isinstance(node, Unrolled):
                yield from self.run(node.body, env, iteration)
            elif isinstance(node, Function):
                self.launch(node, env)
            elif self.passes(node):
                self.commit_or_wait(node)
                yield node, iteration

    def exchange(self, node, env, iteration):
        return self.run(node.body, env, iteration)

    def passes(self, barrier):
        return True

    def commit_or_wait(self, node):
        """A copy lands as late as it may. That is a write, which other work items may race with."""
        batches = self.batches.setdefault(self.item, [[]])
        if isinstance(node, Commit):
            batches.append([])
        while isinstance(node, Wait) and len(batches) > node.pending + 1:
            for cell in batches.pop(0):
                self.under_way.discard(cell)
                self.cell(*cell[:2], True)

    def assign(self, node, envs):
        """Run an assignment in each of `envs`, with all the reads before any write."""
        pending = []
        for env in envs:
            self.spend()
            bound = {name: self.number(value, env) for name, value in node.bindings.items()}
            self.executed[node.statement, frozenset(bound.items()), self.ids] += 1
            self.lane = self.lane_of(node.statement, bound)
            place = self.place(node.target, env)
            value = (
                self.atomic_value(node, place, env) if node.atomic else self.value(node.value, env)
            )
            pending.append((place, value, {**env, **bound}, self.lane))
        origin = self.statements[node.statement].origin
        for place, value, env, self.lane in pending:
            value = self.store(place, value)
            if node.asynchronous:
                self.under_way.add(cell := (*place, self.launches, self.group))
                self.batches.setdefault(self.item, [[]])[-1].append(cell)
            if origin and not node.atomic:
                loops = frozenset((name, self.number(e, env)) for name, e in origin.loops)
                self.instances.setdefault((origin.statement, loops), []).append(value)
        self.updating = self.lane = None

    def atomic_value(self, node, place, env):
        """Only the target as written is read atomically, and not another access to its element."""
        self.updating, self.operator = place, str(operation(as_written(node.value)))
        self.operator = self.operator.replace("-", "+")
        old, self.updating = self.read(*place), None
        formula = rewrite(node.value, lambda part: Var("#old") if part == node.target else part)
        value, self.updating = self.value(formula, {**env, "#old": old}), place
        return value

    def lane_of(self, statement, bound):
        """Which vector operation an instance is part of, and its lane; None if it is scalar."""
        lane = {item for item in bound.items() if self.kernel.tags.get(item[0]) == "vec"}
        return lane and ((statement, frozenset(bound.items() - lane), self.ids), frozenset(lane))

    def launch(self, function, env):
        self.launches += 1
        self.touched = {}
        grid = {axis: range(self.number(size, env)) for axis, size in function.grid.items()}
        groups, items = (
            [
                dict(zip(axes, ids, strict=True))
                for ids in product(*(grid.get(axis, [0]) for axis in axes))
            ]
            for axes in (("g.0", "g.1", "g.2"), ("l.0", "l.1", "l.2"))
        )
        for self.group, group in enumerate(groups):
            self.epochs, self.batches, walkers = {}, {}, []
            for item in items:
                self.spend()
                own = {**env, **group, **item}
                for loop, value in function.definitions.items():
                    own[loop] = self.number(value, own)
                walkers.append(self.run(function.body, own, ()))
            self.run_group(walkers, [(*group.values(), *item.values()) for item in items])

    def run_group(self, walkers, ids):
        while walkers:
            stops = []
            for self.item, walker in enumerate(walkers):
                self.ids = ids[self.item]
                stops.append(next(walker, None))
            if len({stop and (id(stop[0]), stop[1]) for stop in stops}) > 1:
                self.fault("barrier", "the work items of a group do not meet at one barrier")
            reached = [stop[0] for stop in stops if stop]
            if not reached:
                return
            for space in getattr(reached[0], "fences", ()):
                self.epochs[space] = self.epochs.get(space, 0) + 1


class WithSubGroups(Device):
    """A device that has shuffles. A register takes no notice of the indices that should be ids."""

    fetched = owners = MappingProxyType({})

    def launch(self, function, env):
        self.size = function.sub_groups and function.sub_groups.size
        self.owners = function.sub_groups.owners if function.sub_groups else {}
        self.fetched = {}
        super().launch(function, env)

    def passes(self, barrier):
        return not (barrier.arrays and set(barrier.arrays) <= set(self.owners))

    def register(self, name, index, ids):
        rest = (i for number, i in enumerate(index) if number not in self.owners[name].values())
        return name, tuple(rest), self.launches, ids

    def cell(self, name, index, write):
        if name in self.owners:
            return self.register(name, index, self.ids)
        return super().cell(name, index, write)

    def exchange(self, node, env, iteration):
        yield node, iteration
        fetched = self.fetched[self.ids] = []
        for shuffle in (each for each in node.shuffles if each.array in self.owners):
            source = self.number(shuffle.indices[self.owners[shuffle.array]["l.0"]], env)
            *group, x, y, z = self.ids
            ids = *group, x - x % self.size + source % self.size, y, z
            axes = zip(shuffle.indices, self.shapes[shuffle.array], strict=True)
            wanted = (range(n) if i is None else [self.number(i, env)] for i, n in axes)
            cells = {self.register(shuffle.array, index, ids) for index in product(*wanted)}
            fetched.append((shuffle, {cell[1]: self.memory.get(cell) for cell in cells}))
        yield node, iteration
        yield from self.run(node.body, env, iteration)
        self.fetched[self.ids] = []

    def assign(self, node, envs):
        def served(part):
            """A read that a shuffle serves gets that shuffle's number for a name."""
            for number, (shuffle, _) in enumerate(self.fetched.get(self.ids, ())):
                if isinstance(part, Access) and part.name == shuffle.array:
                    pairs = zip(shuffle.indices, part.indices, strict=True)
                    if all(ours in (None, its) for ours, its in pairs):
                        return replace(part, name=number)
            return part

        indices = tuple(rewrite(index, served) for index in node.target.indices)
        target = replace(node.target, indices=indices)
        super().assign(replace(node, target=target, value=rewrite(node.value, served)), envs)

    def read(self, name, index):
        if isinstance(name, str):
            return super().read(name, index)
        shuffle, values = self.fetched[self.ids][name]
        if (found := values.get(self.register(shuffle.array, index, self.ids)[1])) is None:
            self.fault("uninitialised", f"no shuffle has fetched {shuffle.array}{list(index)}")
        return self.initial(shuffle.array, index) if found is None else found


def simulate(kernel, code, sizes, seed=0, budget=200_000):
    """The faults of `code`, which was made for `kernel`, at these sizes, by kind."""
    # Marks know nothing of exponentials, so only the oracle's numbers can judge a repair.
    meaning = kernel.reference
    if any(step.name == "fuse_reductions" for step in kernel.history):
        # Earlier steps may have put other statements into the loops of a reduction.
        meaning = realize(without_rules(replace(kernel.basis, tags={})))
    original = Original(meaning, sizes, seed, budget)
    faults = _faults(original, Device(code, sizes, seed, budget))
    if any(function.sub_groups for function in code.functions()):
        faults = _faults(original, WithSubGroups(code, sizes, seed, budget)) | faults
    return faults


def _faults(original, device):
    for fault in original.faults.values():
        device.fault(fault.kind, f"in the original, {fault.detail}")
    expected, actual = original.results(), device.results()
    for cell in {**expected, **actual}:
        untouched = original.initial(*cell)
        wanted, got = expected.get(cell, untouched), actual.get(cell, untouched)
        if not same(wanted, got):
            device.fault("value", f"{cell[0]}{list(cell[1])} is {got}, not {wanted}")
    claimed = {s.origin.statement for s in device.kernel.assignments if s.origin and not s.atomic}
    for key, wanted in original.instances.items():
        values = device.instances.get(key, [])
        if key[0] in claimed and not (values and all(same(wanted, got) for got in values)):
            device.fault("instance", f"{key[0]} at {sorted(key[1])} gives {values}, not {wanted}")
    return device.faults
