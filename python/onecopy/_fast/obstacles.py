"""Why a loader is left as it is."""


class Obstacle(Exception):
    """Its text follows "because"."""


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def require(condition: object, owner: object, what: str) -> None:
    """`what` is what `owner` has where the condition fails."""
    if not condition:
        raise Obstacle(f"its {type(owner).__name__} has {what}")


def require_values(owner: object, **known: object) -> None:
    """For the arguments of which only one value is translated."""
    for name, value in known.items():
        found = getattr(owner, name)
        require(found == value, owner, f"{name}={found!r:.60}")
