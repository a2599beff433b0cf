"""The version of loopy whose interface this follows."""

VERSION = (2025, 2)
MOST_RECENT_LANGUAGE_VERSION = LOOPY_USE_LANGUAGE_VERSION_2018_2 = (2018, 2)
