"""The errors that tensors raise, under MyGrad's names."""


class MyGradException(Exception):
    """The base of the errors here."""


class InvalidBackprop(MyGradException):
    """Part of the graph was cleared before backpropagation reached it."""


class InvalidGradient(MyGradException):
    """A custom operation returned something that is not a gradient."""


class DisconnectedView(MyGradException):
    """Kept for code that catches it. Here a view that is cut off from its base becomes a tensor of its own."""


class Unsupported(MyGradException, TypeError, NotImplementedError):
    """The operation has no gradient here."""
