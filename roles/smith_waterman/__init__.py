"""BWA-MEM's seed extension on an array of processing elements."""
