"""The client library and the ``nacre`` command."""
