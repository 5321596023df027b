"""Pellucid beside its peers. Run `make bench`."""
