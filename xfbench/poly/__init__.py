"""Integer sets and relations. No other package imports islpy."""
