"""The fast kernels, and all that they need of torch's private parts."""
