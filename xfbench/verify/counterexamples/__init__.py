"""Finding, confirming and wording counterexamples. Nothing here is trusted."""
