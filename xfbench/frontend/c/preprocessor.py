"""From files to tokens that know where they stand. pcpp expands the macros."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pcpp import Action, OutputDirective, Preprocessor
from pcpp.parser import LexToken

from xfbench import limits
from xfbench.errors import LimitError, ParseError
from xfbench.ir.places import SourceText

_TOKEN = re.compile(
    r"""(?P<CPP_WS>\n|[^\S\n]+|/\*.*?\*/|//(?:\\\n|[^\n])*)
    |(?P<splice>\\[ \t]*\n)
    |(?P<unclosed>/\*)
    |(?P<CPP_STRING>"(?:\\.|[^\\"\n])*")
    |(?P<CPP_CHAR>'(?:\\.|[^\\'\n])*')
    |(?P<CPP_ID>[^\W\d]\w*)
    |(?P<CPP_INTEGER>(?:0[xX][0-9a-fA-F]+|\d+)[uUlL]*(?![\w.]))
    |(?P<CPP_FLOAT>\.?\d(?:[eEpP][+-]|[\w.])*)
    |(?P<symbol><<=|>>=|\+\+|--|->|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.)""",
    re.VERBOSE | re.DOTALL,
)

#: What the standard headers define, since those are not read. `long` has 64 bits.
_STANDARD = """
M_E 2.718281828459045; M_LOG2E 1.4426950408889634; M_LOG10E 0.4342944819032518;
M_LN2 0.6931471805599453; M_LN10 2.302585092994046; M_PI 3.141592653589793;
M_PI_2 1.5707963267948966; M_PI_4 0.7853981633974483; M_1_PI 0.3183098861837907;
M_2_PI 0.6366197723675814; M_2_SQRTPI 1.1283791670955126; M_SQRT2 1.4142135623730951;
M_SQRT1_2 0.7071067811865476; INFINITY 1e999f; HUGE_VALF 1e999f; HUGE_VAL 1e999; NAN nanf("");
FLT_MAX 3.4028234663852886e38f; FLT_MIN 1.1754943508222875e-38f; FLT_EPSILON 0x1p-23f;
DBL_MAX 1.7976931348623157e308; DBL_MIN 2.2250738585072014e-308; DBL_EPSILON 0x1p-52;
CHAR_BIT 8; CHAR_MAX 127; CHAR_MIN (-128); SCHAR_MAX 127; SCHAR_MIN (-128); UCHAR_MAX 255;
SHRT_MAX 32767; SHRT_MIN (-32768); USHRT_MAX 65535; INT_MAX 2147483647; INT_MIN (-INT_MAX-1);
UINT_MAX 4294967295U; LONG_MAX 9223372036854775807L; LONG_MIN (-LONG_MAX-1);
ULONG_MAX 18446744073709551615UL; LLONG_MAX LONG_MAX; LLONG_MIN LONG_MIN; SIZE_MAX ULONG_MAX;
INT8_MAX 127; INT8_MIN (-128); UINT8_MAX 255; INT16_MAX 32767; INT16_MIN (-32768);
UINT16_MAX 65535; INT32_MAX INT_MAX; INT32_MIN INT_MIN; UINT32_MAX UINT_MAX; INT64_MAX LONG_MAX;
INT64_MIN LONG_MIN; UINT64_MAX ULONG_MAX; __STDC__ 1; __STDC_VERSION__ 201112L
"""
_INCLUDE_DEPTH = 32

#: Given the including file, a header's name and whether it is in quotes: its key and text.
Finder = Callable[[str, str, bool], tuple[str, str] | None]


class CToken(NamedTuple):
    """A token after preprocessing. One from a macro's body stands where the macro is used."""

    text: str
    source: SourceText
    start: int


def _keys(including: str, name: str, quoted: bool) -> list[str]:
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(including), name))
    return [beside, posixpath.normpath(name)][not quoted :]


def _plain(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise ParseError(f"{what} must be text, not {type(text).__name__}.")
    limits.enforce(f"The length of {what.lower()}", len(text), limits.TEXT_CHARACTERS)
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return _plain(stream.read(limits.TEXT_CHARACTERS + 1), "A source file")
    except (OSError, ValueError) as error:
        raise ParseError(
            f"{path} cannot be read: {getattr(error, 'strerror', None) or error}."
        ) from None


def gather(
    source: object, include: object, defines: object, headers: object, file: str | None
) -> tuple[str, str | None, dict[str, str]]:
    """The text of a file or text, the file's name, and the text of each header that it includes."""
    listed = [include] if isinstance(include, str | os.PathLike) else include or []
    if not isinstance(listed, Sequence) or not all(
        isinstance(folder, str | os.PathLike) for folder in listed
    ):
        raise ParseError(f"include= takes a list of folders, not {include!r:.80}.")
    folders, homes = [Path(folder) for folder in listed], dict[str, Path]()
    if isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.strip() and not re.search(r"[\n;{]", source)
    ):
        path = Path(source)
        source, file = _read(path), file or path.name
        homes[file] = path.parent
        folders.append(path.parent)
    text, found = _plain(source, "The source"), _headers(headers)

    def find(including: str, name: str, quoted: bool) -> tuple[str, str] | None:
        keys = _keys(including, name, quoted)
        near = [(keys[0], homes[including])] if quoted and including in homes else []
        for key, folder in [*near, *((keys[-1], folder) for folder in folders)]:
            if key not in found and os.path.isfile(folder / name):
                found[key], homes[key] = _read(folder / name), (folder / name).parent
            if key in found:
                break
        return next(((key, found[key]) for key in keys if key in found), None)

    if folders and "include" in text:
        _Expander(find, defines).tokens(text, file)
    return text, file, found


def _headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping | None):
        raise ParseError(f"headers= takes texts by name, not {headers!r:.80}.")
    return {str(name): _plain(text, "A header") for name, text in (headers or {}).items()}


def preprocess(text: object, file: str | None, headers: object, defines: object) -> list[CToken]:
    """The tokens of `text`. It reads no file: a header in `<>` that is not given is left out."""
    known = _headers(headers)

    def find(including: str, name: str, quoted: bool) -> tuple[str, str] | None:
        return next(((k, known[k]) for k in _keys(including, name, quoted) if k in known), None)

    return _Expander(find, defines).tokens(_plain(text, "The source"), file and str(file))


class _Lexer:
    """Stands in for pcpp's lexer, which splits such tokens as `1.f` and `^=`."""

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs
        self.matches: Iterator[re.Match[str]] = iter(())

    def clone(self) -> "_Lexer":
        return _Lexer(self.theirs)

    def input(self, text: str) -> None:
        self.matches = (match for match in _TOKEN.finditer(text) if match.lastgroup != "splice")

    def token(self) -> Any:
        if (match := next(self.matches, None)) is None:
            return None
        token, text = LexToken(), match.group()
        token.type = match.lastgroup
        if token.type == "symbol":
            self.theirs.input(text)
            token.type = self.theirs.token().type
        token.value = " " if token.type == "CPP_WS" and text != "\n" else text
        token.lineno = token.lexpos = match.start()
        token.place = None
        return token


class _Expander(Preprocessor):  # type: ignore[misc]
    """pcpp with C's own tokens and no access to files. A token's `lineno` is its offset."""

    def __init__(self, find: Finder, defines: object) -> None:
        self.work = self.characters = 0
        super().__init__()
        self.find, self.auto_pragma_once_enabled = find, False
        self.expand_linemacro = self.expand_filemacro = False
        self.texts: dict[str, SourceText] = {}
        self.open: list[str] = []
        self.lexer: Any = _Lexer(self.lexer)
        if not isinstance(defines, Mapping | None):
            raise ParseError(
                f'defines= takes a dictionary such as {{"N": 8}}, not {defines!r:.80}.'
            )
        lines = [line.strip() for line in _STANDARD.split(";")]
        for name, value in (defines or {}).items():
            line = f"{name} {1 if value is None else int(value) if type(value) is bool else value}"
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))? .*", line):
                raise ParseError(f"defines= cannot define {line!r:.80}.")
            lines.append(line)
        self.texts["<defines>"] = SourceText("\n".join(lines), "defines")
        for tokens in self.group_lines("", "<defines>"):
            self.define(self.tokenstrip(tokens))

    def tokens(self, text: str, file: str | None) -> list[CToken]:
        """All of a main file. Of the pragmas, only `scop` and `endscop` are left."""
        found = []
        try:
            for token in self._file(file or "", text):
                if token.value.strip():
                    name, start = getattr(token, "place", None) or (token.source, token.lineno)
                    found.append(CToken(token.value, self.texts[name], start))
        except RecursionError:
            raise LimitError("The macros are nested too deeply.") from None
        return found

    def _file(self, name: str, text: str) -> Iterator[Any]:
        self.characters += len(text)
        limits.enforce("The length of the source", self.characters, limits.TEXT_CHARACTERS)
        limits.enforce("The nesting of #include", len(self.open), _INCLUDE_DEPTH)
        self.texts[name] = SourceText(text, f"file {name}" if name else "source")
        self.open.append(name)
        yield from self.parsegen("", name, None)
        self.open.pop()

    def group_lines(self, _: str, name: str | None) -> Iterator[list[Any]]:
        name = name or (self.open[-1] if self.open else "")
        source, line, first = self.texts[name], [], ""
        self.lexer.input(source.text + "\n")
        for token in list(iter(self.lexer.token, None)):
            if token.type == "unclosed":
                raise source.error("This comment is never closed.", token.lineno)
            first = first or token.value.strip()
            token.source, token.place = name, None if first == "#" else (name, token.lineno)
            line.append(token)
            if token.value == "\n":
                yield line
                line, first = [], ""

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> Any:
        expanded = super().expand_macros(tokens, list(expanding_from))
        self.work += 4 + len(expanded) * bool(expanding_from)
        limits.enforce("The size of the expanded macros", self.work, limits.MACRO_TOKENS)
        limits.check_time()
        return expanded

    def include(self, tokens: list[Any], original_line: list[Any]) -> Iterator[Any]:
        written, at = "".join(token.value for token in tokens).strip(), original_line[0]
        if not re.fullmatch(r'"[^"]+"|<[^>]+>', written):
            self.on_error(at.source, at.lineno, '#include takes "a file" or <a file>')
        found = self.find(self.open[-1], written[1:-1], written[0] == '"')
        if found is None and written[0] == '"' and written[1:-1] not in ("math.h", "omp.h"):
            message = f"The header {written} is not found. Give its folder in include=[...]"
            self.on_error(at.source, at.lineno, message)
        if found and found[0] not in self.include_once:
            yield from self._file(*found)

    def on_directive_handle(self, directive: Any, toks: list[Any], *_: Any) -> bool:
        needs_more = directive.value in ("define", "undef", "ifdef", "ifndef", "if", "elif")
        if needs_more and not toks:
            self.on_error(directive.source, directive.lineno, f"#{directive.value} is incomplete")
        if directive.value == "pragma" and toks and toks[0].value == "once":
            self.include_once[self.open[-1]] = None
            raise OutputDirective(Action.IgnoreAndRemove)
        return True

    def on_directive_unknown(self, directive: Any, toks: list[Any], _: Any, before: Any) -> bool:
        words = "".join(token.value for token in toks)
        if directive.value == "pragma" and words in ("scop", "endscop"):
            for token in (*before, directive, *toks):
                token.value = ""
            directive.value = f"#pragma {words}"
            raise OutputDirective(Action.IgnoreAndPassThrough)
        if directive.value not in ("pragma", "warning", "line", "ident"):
            message = f"#{directive.value} {words}"
            known = directive.value == "error"
            self.on_error(
                directive.source, directive.lineno, message + " is not read" * (not known)
            )
        raise OutputDirective(Action.IgnoreAndRemove)

    def on_error(self, file: str, line: int, msg: str) -> NoReturn:
        raise self.texts.get(file, self.texts["<defines>"]).error(f"{msg}.", line)
