"""What a query will cost, and refusing it before anything is allocated."""

import contextlib
import threading
from collections.abc import Sequence

from pellucid.errors import LimitExceededError
from pellucid.pgm.exact.ordering import HOPELESS, Ordering
from pellucid.settings import load_settings

MAX_ENTRIES = 4e9  # In one pass, whose offsets have 32 bits.
# Past this many entries, building tables twice is as quick as storing them, and far smaller.
STORED_ENTRIES = 1_000_000
HEAVY_MB = 256
_MB = 2**20
_HEAVY = threading.Lock()


def memory_bytes(ordering: Ordering, stored: bool = False) -> float:
    """With `stored`, the question reads the tables afterwards, so they cannot be built twice."""
    stored = stored or ordering.entries <= STORED_ENTRIES
    cells = ordering.message_entries + (ordering.entries if stored else ordering.message_entries)
    return 8 * cells + ordering.message_entries  # The last is about what the maps take.


def within_budget(
    orderings: Sequence[Ordering], memory_mb: int | None, stored: bool = False
) -> contextlib.AbstractContextManager[object]:
    """Heavy queries take turns, so that they do not each fill the budget at once."""
    needed = max(memory_bytes(ordering, stored) for ordering in orderings) / _MB
    if needed <= 1:
        return contextlib.nullcontext()
    budget = memory_mb or load_settings().query_memory_mb
    entries = max(ordering.entries for ordering in orderings)
    if needed <= budget and entries <= MAX_ENTRIES:
        return _HEAVY if needed > HEAVY_MB else contextlib.nullcontext()
    limit = f"the budget is {budget:,} MB (PELLUCID_QUERY_MEMORY_MB)"
    if entries > MAX_ENTRIES:
        limit = f"the limit is {MAX_ENTRIES:.0e} entries"
    raise LimitExceededError(
        f"An exact answer needs {'more than' if entries >= HOPELESS else 'about'} {needed:,.0f} MB "
        f"({entries:.3g} table entries), and {limit}. Ask about fewer variables, or ask for "
        "approximate marginals: --method likelihood-weighting (with standard errors) or "
        "--method loopy (pomegranate's loopy belief propagation)."
    )
