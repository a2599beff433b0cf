"""From a program as it is written to the typed IR, by the rules of docs/language.md."""
