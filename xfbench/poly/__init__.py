"""Sets, schedules, access relations and dependences. No other package imports islpy."""
