"""What Variable and the functions are made of: the two graphs, backward passes, and built-in functions."""
