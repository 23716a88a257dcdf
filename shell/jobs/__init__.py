"""The board's side of the job protocol."""
