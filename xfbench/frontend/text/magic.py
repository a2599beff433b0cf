"""The `%%kernel` cell magic. Nothing here imports IPython."""

import re
import shlex
from typing import Any

from xfbench.errors import ParseError, unknown_name
from xfbench.frontend import languages
from xfbench.frontend.text.build import make_kernel
from xfbench.frontend.text.declarations import valid_name
from xfbench.frontend.text.tokens import Source
from xfbench.ir.kernel import Kernel

_OPTIONS = [f"--{name.replace('_', '-')}" for name in (*languages.OPTIONS, "language")]
_ALIASES = {"--dtype": "--dtypes", "--shape": "--shapes", "--assume": "--assumptions"}


def kernel_from_cell(line: str, cell: str) -> tuple[str, Kernel]:
    """The variable's name and the kernel for `%%kernel k --dtypes a,b=float32`.

    The cell holds Python, C or OpenCL, or else the domains and then the statements.
    """
    variable, options = _read_line(line)
    arguments = languages.arguments({o[2:].replace("-", "_"): w for o, w in options.items()})
    language = arguments.pop("language", None) or languages.language_of(cell)
    if refused := arguments.keys() - languages.options_of(language):
        option = min(refused).replace("_", "-")
        raise ParseError(f"The option --{option} does not apply to the language {language!r}.")
    if language != "native":
        return variable, languages.read(language, cell if "\n" in cell else f"{cell}\n", arguments)
    return variable, make_kernel(*parts_of_cell(cell, "cell"), **arguments)


def parts_of_cell(text: str, title: str) -> tuple[str, ...]:
    """The first arguments of `make_kernel`, from one text with any domains at its top."""
    source = Source.of(text, title)
    if not (cut := _end_of_domains(source)):
        return (source.text,)
    return source.text[:cut].strip(), source.text[cut:].lstrip(",;").strip("\n")


def _read_line(line: str) -> tuple[str, dict[str, list[str]]]:
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise ParseError(f"The line of %%kernel cannot be read: {error}.") from None
    variable = words.pop(0) if words and not words[0].startswith("-") else "k"
    options: dict[str, list[str]] = {}
    option = ""
    for word in words:
        if word.startswith("--") or not option:
            option, _, word = word.partition("=")
            option = _ALIASES.get(option, option)
            if option not in _OPTIONS:
                raise ParseError(unknown_name("option of %%kernel", option, _OPTIONS))
            if options.setdefault(option, []) and option == "--assumptions":
                options[option].append("and")
        options[option] += [word] if word else []
    return valid_name(variable, "a variable"), options


def _end_of_domains(source: Source) -> int:
    end, inside = 0, False
    for token in source.tokens(in_set=True):
        if not inside and token.text not in ("[", "{", ",", ";"):
            break
        inside = token.text != "}" and (inside or token.text in ("[", "{"))
        end = token.start + 1 if token.text == "}" else end
    if inside:
        raise source.error("This domain has no closing '}'.", end)
    if not end and not re.search(r"\bin\s+range\b", source.text):
        raise source.error(
            f"The {source.title} starts with a domain, such as `{{[i]: 0<=i<n}}`.", 0
        )
    return end


def register_magic(shell: Any) -> None:
    """Give an IPython shell the `%%kernel` magic."""

    def kernel(line: str, cell: str) -> Kernel:
        """Make a kernel from this cell (Python, C, OpenCL or native), and bind it to a name.

        %%kernel k --dtypes a,b=float32 --shapes a=n,n --assumptions "n >= 1" --name matvec
        """
        variable, made = kernel_from_cell(line, cell)
        shell.user_ns[variable] = made
        return made

    shell.register_magic_function(kernel, magic_kind="cell", magic_name="kernel")
