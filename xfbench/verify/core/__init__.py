"""The trusted core: it alone can say that a kernel is proved."""
