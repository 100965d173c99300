"""Warning categories."""


class PerformanceWarning(RuntimeWarning):
    """Something works, but more slowly than it could."""
