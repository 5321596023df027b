"""What the handlers of the catalog, files and jobs have in common."""

from typing import TYPE_CHECKING, cast

from pellucid.errors import InvalidInputError
from pellucid.handlers.context import Handler
from pellucid.handlers.local import LocalContext, needs_stack

if TYPE_CHECKING:
    from pellucid.handlers.served import ServedContext

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


class StoreHandler(Handler):
    @property
    def served(self) -> "ServedContext":
        if isinstance(self.context, LocalContext):
            raise needs_stack()
        return cast("ServedContext", self.context)


def page_size(asked: int) -> int:
    if asked < 0:
        raise InvalidInputError("page_size is negative. Leave it at 0 for the default.")
    return min(asked or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
