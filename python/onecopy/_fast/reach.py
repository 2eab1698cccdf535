"""Describes the code that a framework has run to make its samples."""

from dataclasses import dataclass, field


@dataclass
class Reach:
    """This is the code that the trials have run, in a form that JSON holds.

    Attributes:
        modules: For each module, the names that its functions mention.
        classes: The module and qualified name of each class whose methods ran.
        mentioned: The names that the code of the libraries with tables mentions.
        variables: The environment variables that it has read, as `digests_of` takes them.
    """

    modules: dict[str, set[str]] = field(default_factory=dict)
    classes: set[tuple[str, str]] = field(default_factory=set)
    mentioned: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
