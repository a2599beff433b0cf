"""C: the preprocessor, the parser and the translator. docs/c.md says what is read."""
