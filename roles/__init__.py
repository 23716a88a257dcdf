"""The roles that come with Nacre, one folder each."""
