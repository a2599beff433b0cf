"""The text of exported launchers: `common`, followed by the part for one back end."""
