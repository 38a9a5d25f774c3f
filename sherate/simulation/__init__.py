"""The Euler-Maruyama scheme (12), in any dimension.

A *frame* is the field at one time, a *path* one realisation, and a *kick* what the noise adds to a site in one step.

reference                   one step in plain NumPy; start here
scheme, stepping, slabs     the same step compiled; many steps on one noise; one path on several threads
coloured, sheet             correlated noise; the caller's own noise
stability, timetable        how long a step may be; the steps and frames of a run
precision, blow_up          when single precision is safe; why a step failed
ensemble, paths             `stream`, and the paths that it simulates on request
reach, refinement           the whole space as a torus; u(., t0) on a fine lattice, by way of coarse ones
_jit                        the compiler
"""
