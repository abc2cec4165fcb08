"""Takes unique 64-bit IDs from idmint nodes.

Make one `Client`, or one `AsyncClient`, and share it. The modules `idmint.sqlalchemy` and
`idmint.django` give rows their IDs.
"""

from ._client import AsyncClient, Client
from ._errors import ClosedError, IdmintError, RefusedError, UnavailableError

__all__ = [
    "AsyncClient",
    "Client",
    "ClosedError",
    "IdmintError",
    "RefusedError",
    "UnavailableError",
]
