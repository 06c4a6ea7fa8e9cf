"""Training on several machines: each rank has a copy of the model, and exchanges rows over MPI."""
