"""What to write here, for a line that is written as another language would have it."""

import re

_C_TYPE = r"(?:float|double|int|long|unsigned)"
LOOP_BOUNDS = "Write `for i in range(n)`, or name only the loops: their bounds go in the domain."
#: The first pattern that occurs in a line with a syntax error gives the hint.
_HINTS = {
    r"&(?:lt|gt|amp);|\\[a-z{\[]": "This looks like HTML or LaTeX: paste the text that it shows.",
    r"^(?:for\s*\(|do\s+\w+\s*=)": LOOP_BOUNDS,
    r"^(?:(?:for|if|else)\b.*\{\s*$|\}\s*(?:else|$))": "A block closes with `end`, not in braces.",
    r"^(?:end(?:for|if|do)|done|fi)\b": "A block closes with `end`.",
    r"^if\s*\(.*\)\s*\w+.*=": "Put a colon after the condition.",
    rf"^(?:const\s+)?{_C_TYPE}\s+\w": "A temporary is declared as `<float32> t = ...`.",
    rf"\({_C_TYPE}\)": "A conversion is written `float32(x)`.",
    r"(?:\+\+|--)\s*(?:[;\]]|$)": "Write `+= 1` or `-= 1`.",
    r"^\w+\([^()]*\)\s*=": "An array takes square brackets.",
    r"^(?!else)\w+\s*:\s": "A statement is named by `{id=name}` after it.",
    r"\w\s*\(.*\sfor\s.*\sin\s": "A reduction is written `sum(k, a[k])`, with `k` in the domain.",
    r"[\w)\]]\s*//\s*\w+[\s:,]+\w": "After a value `//` divides. Start the comment with `#`.",
}
DOMAIN_FORM = "A domain is written `{[i,j]: 0<=i<n and 0<=j<m}`."


def hint(line: str) -> str:
    """A sentence to add to a syntax error in `line`, or nothing."""
    line = line.strip()[:200]
    return next((text for pattern, text in _HINTS.items() if re.search(pattern, line)), "")
