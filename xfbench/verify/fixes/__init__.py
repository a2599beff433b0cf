"""Steps that mend a fault. Nothing here is trusted."""
