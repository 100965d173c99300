"""What ``python -m chainer.legacy`` restores. It is loaded before the program, so it never imports chainer."""
