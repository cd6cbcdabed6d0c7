"""The paper's method for any function, and its two solvers."""
