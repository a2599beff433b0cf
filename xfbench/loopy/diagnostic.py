"""loopy's names for errors and warnings."""

from typing import TYPE_CHECKING, Any, NoReturn

from xfbench.errors import Error, Notice

#: Catching this catches every error of xfbench.
LoopyError = Error
LoopyWarning = Notice


class NotSupportedError(Error, NotImplementedError):
    """The script asks for a part of loopy that xfbench does not have."""


class AutomaticTestFailure(Error):
    """`auto_test_vs_ref` found that the results differ."""


class _NoSuchAttribute(Error, AttributeError):
    pass


def not_supported(what: str, instead: str = "") -> NotSupportedError:
    """The error for a part of loopy that is missing."""
    return NotSupportedError(f"{what} is not supported by xfbench.loopy. {instead}".strip())


def no_attribute(owner: str, name: str) -> AttributeError:
    """The same for an attribute, so that `hasattr` still works."""
    return _NoSuchAttribute(str(not_supported(f"{owner}.{name}")))


def refuse_others(function: str, given: dict[str, Any], harmless: tuple[str, ...] = ()) -> None:
    """Refuse the keyword arguments that are left over, unless they are unset or change nothing."""
    for name, value in given.items():
        unset = value is None or (isinstance(value, tuple | list | dict | frozenset) and not value)
        if name not in harmless and not unset:
            raise not_supported(f"The argument {name}= of {function}")


def stand_in(name: str, instead: str = "") -> type:
    """Something that can be imported under a name of loopy's, and that refuses to be called."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise not_supported(name, instead)

    return type(name, (), {"__new__": refuse, "__doc__": "Not supported."})


# loopy's finer kinds of error. Each catches every error, as `LoopyError` does.
DependencyCycleFound = LoopyIndexError = LoopyTypeError = MissingBarrierError = Error
MissingDefinitionError = StaticValueFindingError = VariableAccessNotOrdered = Error
ReductionIsNotTriangularError = Error


class _NeverGiven(Notice):
    """Stands for loopy's finer kinds of warning, which scripts import to filter them."""


DirectCallUncachedWarning = LoopyAdvisory = ParameterFinderWarning = _NeverGiven
WriteRaceConditionWarning = _NeverGiven

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        raise no_attribute("loopy.diagnostic", name)
