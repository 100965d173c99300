"""Training on many processes through MPI."""
