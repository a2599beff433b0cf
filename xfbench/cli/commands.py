"""The commands `demo`, `devices`, `bench` and `export`."""

import argparse
import json
import os
import sys
from dataclasses import asdict

import xfbench as xb
from xfbench import backends, runtime, sharing
from xfbench.cli import options as common
from xfbench.errors import ArgumentError, RefutedError
from xfbench.views.sizes import completed


def declare_demo(parser: argparse.ArgumentParser) -> None:
    """The arguments of `demo`."""
    common.add_sizes(parser, "Nel=10000, or 400000 on a GPU")
    common.add_device(parser)
    parser.add_argument("--code", action="store_true", help="also print the code")


def demo(options: argparse.Namespace) -> int:
    """Transform, prove, check and time a discontinuous Galerkin kernel."""
    from xfbench.gallery import dg

    original = dg.dg_divergence()
    kernel = dg.dg_schedule(original)
    print(f"{original}\n\nThe schedule:")
    for number, step in enumerate(kernel.history[1:], 1):
        print(f"{number:3}  {step}")
    if options.code:
        print(f"\n{backends.generate(kernel, None, options.backend)}")
    verdict = xb.prove(kernel, backend=options.backend)
    print(f"\nProof: {verdict}")
    device = runtime.device_for(kernel, options.device, options.backend)
    check = runtime.check(kernel, device=device)
    print(f"Check: {check}")
    if verdict.status == "refuted" or not check.ok:
        return common.WRONG
    sizes = {"Nel": 400_000 if device.kind == "gpu" else 10_000} | dict(options.sizes)
    print(f"Time:  {runtime.benchmark(kernel, sizes=sizes, device=device)}")
    print("\nNext: `xfbench lab` goes through these steps in a notebook.")
    return common.OK


def declare_devices(parser: argparse.ArgumentParser) -> None:
    """The arguments of `devices`."""
    parser.epilog = "The exit code is 2 if no device works."
    parser.add_argument("--backend", choices=backends.BACKENDS, help="ask for one of its devices")
    common.add_json(parser)


def devices(options: argparse.Namespace) -> int:
    """List the devices of all back ends."""
    found = runtime.devices()
    if options.json:
        print(json.dumps([asdict(device) | {"works": device.works} for device in found], indent=2))
    elif found:
        print(found)
    default = runtime.find_device(backend=options.backend)
    if not options.json:
        print(f"The default is {found.index(default)}. XFBENCH_DEVICE or --device chooses another.")
    return common.OK


def declare_bench(parser: argparse.ArgumentParser) -> None:
    """The arguments of `bench`."""
    parser.add_argument("file", metavar="FILE", help=common.FILE_HELP)
    parser.add_argument("--unsafe", action="store_true", help="time it even if it is refuted")
    common.add_sizes(parser, "those in the recipe, or else some at which it runs briefly")
    common.add_device(parser)
    common.add_timeout(parser)
    common.add_source(parser)
    common.add_json(parser)


def bench(options: argparse.Namespace) -> int:
    """Time the kernel of a recipe or a source file on the device."""
    session = common.open_file(options.file, options)
    kernel = session.kernel
    sizes = completed(kernel, session.kernel_sizes() | dict(options.sizes))
    try:
        timing = runtime.benchmark(
            kernel,
            sizes,
            device=options.device,
            backend=options.backend,
            unsafe=options.unsafe,
            timeout=options.timeout,
        )
    except RefutedError as error:
        print(f"xfbench bench: {error}\nHere that is --unsafe.", file=sys.stderr)
        return common.WRONG
    names = ("median", "spread", "repeats", "gflops", "gbytes")
    data = {"file": options.file, "device": timing.device.name, "sizes": dict(timing.sizes)}
    data |= {name: getattr(timing, name) for name in names}
    print(json.dumps(data, indent=2) if options.json else f"{options.file}: {timing}")
    return common.OK


def declare_export(parser: argparse.ArgumentParser) -> None:
    """The arguments of `export`."""
    parser.add_argument("file", metavar="FILE", help=common.FILE_HELP)
    parser.add_argument(
        "out", metavar="OUT", help="a .py, .ipynb, .html, .cl, .cu, .c or .svg file"
    )
    parser.add_argument("--launcher", action="store_true", help="with .cl or .cu: add a launcher")
    parser.add_argument("--figure", help="with .svg: nest (the default), domain, graph or timing")
    parser.add_argument("--time", action="store_true", help="first time each step on the device")
    common.add_sizes(parser, "those in the recipe, or else some at which it runs briefly")
    common.add_timeout(parser)
    common.add_source(parser)


def export(options: argparse.Namespace) -> int:
    """Turn a recipe or a source file into a script, a notebook, a page, code or a figure."""
    session = common.open_file(options.file, options)
    if os.path.exists(options.out) and os.path.samefile(options.file, options.out):
        raise ArgumentError(f"{options.out} is the file that is read. Give another name.")
    written = sharing.export(
        session,
        options.out,
        sizes=dict(options.sizes),
        launcher=options.launcher,
        figure=options.figure,
        time=options.time,
    )
    print("\n".join(f"Wrote {path}" for path in written))
    return common.OK
