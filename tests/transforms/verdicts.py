"""What the tests of the data transformations ask of a kernel."""

import xfbench as xb


def kernel(domain, text, **options):
    """A kernel whose inputs are int32, so that results are exact."""
    untyped = xb.make_kernel(domain, text, **options)
    inputs = [name for name, array in untyped.arrays.items() if array.is_input]
    types = dict.fromkeys(inputs, "int32") | options.pop("dtypes", {})
    return xb.make_kernel(domain, text, dtypes=types, **options)


def assert_right(k, sizes=None):
    """The kernel is proved, and matches its original on the device."""
    verdict = xb.prove(k)
    assert verdict.status == "proved", f"{verdict}\n{k}"
    check = xb.check(k, sizes=sizes)
    assert check.ok, f"{check}\n{k}"


def assert_refuted(k):
    """The kernel is refuted, by its last step."""
    verdict = xb.prove(k)
    assert verdict.status == "refuted", f"{verdict}\n{k}"
    assert verdict.first_bad_step == len(k.history) - 1


def shape(k, name):
    return [str(extent) for extent in k.arrays[name].shape]
