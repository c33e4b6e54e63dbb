"""What the benchmark topics share.  See ../run."""
