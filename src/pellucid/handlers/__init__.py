"""Request message in, response message out; no transport."""
