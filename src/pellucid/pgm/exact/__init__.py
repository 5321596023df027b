"""Exact inference: shrink the problem to the query, then eliminate variables in compiled code.

`pruning` drops what the query cannot touch, `ordering` chooses and costs an elimination order,
`layout` turns it into index maps, and `propagation` runs them. `engine` joins the four.
"""
