"""From a kernel to a typed, target-neutral program: launches, barriers and loops."""
