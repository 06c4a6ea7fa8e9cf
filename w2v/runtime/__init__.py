"""The process and its machine: cores, memory, threads, BLAS, logs, progress and signals."""
