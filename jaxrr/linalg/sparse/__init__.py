"""A model's matrices in SciPy's sparse form, on the host.

They serve products that join different cells, which need not have the pattern of the compiled
solver, and are wanted once for each fit, which would not repay compiling.
"""
