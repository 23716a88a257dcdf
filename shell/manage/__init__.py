"""The management core: a sequencer that serves HTTP and DHCP. docs/management.md has its API."""
