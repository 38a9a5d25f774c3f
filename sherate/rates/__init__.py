"""How fast the error of an estimate of sigma^2(u(x0, t0)) falls with h.

settings, study, result     what is measured; its defaults, route and plan; what comes out
route                       what a route is
exact                       constant sigma, by quadrature
limit                       any sigma as h -> 0, from the density of u: histograms, density, frozen
isometry, direct            by simulation at each level: simulated, sampling, blending, norms, fitting, cost
parts                       when a measured slope may be believed
agreement                   the limit formula against the simulated routes
"""
