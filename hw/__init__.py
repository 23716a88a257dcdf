"""The generator library: streams, cells and the build flow."""
