from chainerx._nesting import leaves, map_leaves

__all__ = ["leaves", "map_leaves"]
