"""The types of arguments, and what the classes have in common."""

from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from sa2a import _core

if TYPE_CHECKING:
    from typing_extensions import Buffer

    # NumPy's arrays declare the buffer protocol only from Python 3.12.
    BytesLike: TypeAlias = "Buffer | _Array"
else:
    BytesLike = Any


def setting_text(value: str | float) -> str:
    """Return a value as the library reads it, to which 2e9 is a whole number."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Array(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class ArrowTable(Protocol):
    """Anything that gives a stream of Arrow record batches."""

    def __arrow_c_stream__(self) -> object: ...


class ArrowSchema(Protocol):
    """Anything that gives an Arrow schema."""

    def __arrow_c_schema__(self) -> object: ...


class Tensor(Protocol):
    """Anything that DLPack can export."""

    def __dlpack__(self) -> Any: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


class Resource:
    """An object that is closed by close(), by its `with` block, or when it is collected."""

    _handle: _core.Handle

    def close(self) -> None:
        """Cancel what is unfinished, and free the object. Closing twice does no harm."""
        self._handle.close()

    @property
    def closed(self) -> bool:
        """Whether it can no longer be used."""
        return self._handle.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._abandon(error)
        self.close()

    def _abandon(self, error: BaseException) -> None:
        """Act on an exception that ends this rank's part, by telling the peers of it."""
        if isinstance(self._handle, _core.Exchange | _core.Plan | _core.Shuffle):
            self._handle.cancel(f"{type(error).__name__}: {error}".replace("\0", ""))
