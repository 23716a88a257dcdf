"""BWA-MEM from reads to SAM, with its seed extensions gathered into batches for a board."""
