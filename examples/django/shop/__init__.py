"""A shop that takes orders once, and sends a receipt for each."""
