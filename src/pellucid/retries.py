"""Repeating a call that is safe to repeat."""

import tenacity

from pellucid.errors import OverloadedError, PellucidError, UnavailableError


def retrying(
    seconds: float,
    passing: tuple[type[PellucidError], ...] = (UnavailableError, OverloadedError),
) -> tenacity.Retrying:
    """Call the result with a function and its arguments. It raises the last error in the end."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(passing),
        wait=tenacity.wait_exponential(0.02, max=1),
        stop=tenacity.stop_after_delay(seconds),
        reraise=True,
    )
