"""Why a loader is left as it is."""


class Unsupported(Exception):
    """The native threads cannot run this loader. The text follows "because"."""


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def require(condition: object, owner: object, what: str) -> None:
    """Raises unless the condition holds. `what` is what `owner` then has."""
    if not condition:
        raise Unsupported(f"its {type(owner).__name__} has {what}")


def require_values(owner: object, **known: object) -> None:
    """Raises unless each of these arguments has the one value that is translated."""
    for name, value in known.items():
        found = getattr(owner, name)
        require(found == value, owner, f"{name}={found!r:.60}, and onecopy knows only {value!r:.60}")
