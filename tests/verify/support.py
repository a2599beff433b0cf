"""Short ways to make a kernel and to state its verdict."""

from dataclasses import replace

import xfbench as xb
from xfbench.ir.traverse import accesses
from xfbench.verify import prove_in_process


def kernel(domain, text, dtype="int32", **options):
    """A kernel whose untyped inputs all have the type `dtype`."""
    plain = xb.make_kernel(domain, text, **options)
    reads = {a.name for s in plain.assignments for a in accesses(s.value)}
    inputs = [
        n for n, a in plain.arrays.items() if a.is_input and not plain.stated_type(n) and n in reads
    ]
    dtypes = {**dict.fromkeys(inputs, dtype), **options.pop("dtypes", {})}
    return xb.make_kernel(domain, text, dtypes=dtypes, **options)


def on_groups(k, loop, width=4):
    return xb.split_iname(k, loop, width, outer_tag="g.0", inner_tag="l.0")


def tampered(k, statement_id, **changes):
    """`k` after a faulty step that changes fields of one statement; a value may be a function."""

    def changed(statement):
        new = {n: v(getattr(statement, n)) if callable(v) else v for n, v in changes.items()}
        return replace(statement, **new)

    assert k.statement(statement_id)
    statements = tuple(changed(s) if s.id == statement_id else s for s in k.statements)
    return replace(k, statements=statements, earlier=k.states)


def proved(k, reassociated=None):
    verdict = prove_in_process(k)
    assert verdict.status == "proved", str(verdict)
    assert reassociated in (None, verdict.reassociated)
    return verdict


def refuted(k, kind):
    verdict = prove_in_process(k)
    assert verdict.status == "refuted", str(verdict)
    assert verdict.findings[0].kind == kind, str(verdict)
    return verdict.findings[0]


def remedy(k):
    return xb.prove(k).findings[0].remedy


def unknown(k):
    verdict = prove_in_process(k)
    assert verdict.status == "unknown", str(verdict)
    assert not verdict.findings
    return verdict.reason
