"""What `check`, `show`, `doctor`, `top` and `explain` find out.

The commands may use the modules below. None is imported here, since each command needs only a few.
"""

__all__ = [
    "contact_sheet",
    "findings",
    "growth_page",
    "growth_summary",
    "lidar_tiles",
    "logs",
    "machine",
    "prediction",
    "processes",
    "record_tiles",
]
