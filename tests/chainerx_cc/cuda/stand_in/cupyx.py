"""Empty: chainer imports it beside cupy."""
