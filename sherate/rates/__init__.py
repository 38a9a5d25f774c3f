"""How fast the error of an estimate of sigma^2(u(x0, t0)) falls with h.

The paper's estimator squares X, the sum of the differences L^h u over a window of size eps = h^rho at (x0, t0), and
divides by a normalizer m^2. Its error, and the exponent s that a study fits to the error's norm, are

    error(v) = E[X^2 / m^2 | u(x0, t0) = v] - sigma^2(v),        || error(u(x0, t0)) ||_p ~ h^s.

The error is the sum of a *normalization* part, which a constant sigma would give too, and a *smoothing* part, which
comes from the change of sigma(u) within the window. Throughout the package,

    a level    is one h = 2^-level,
    a route    is one way to compute the error,
    an anchor  is a site x0 at which a simulated path gives a sample of it, and
    a group    is a set of paths that the jackknife leaves out together.

settings, study, result     what is measured; its defaults, route and plan; what comes out
route                       what a route is
exact                       constant sigma, by quadrature
isometry                    the smoothing part alone, by simulation
direct                      the estimator itself, by simulation: direct_filters, direct_function, ideal_stencil
simulated                   what those two share: sampling, blending, norms, fitting, cost
limit                       any sigma as h -> 0, from the density of u: histograms, density, frozen
parts                       when a measured slope may be believed
agreement                   the limit formula against the simulated routes
compare                     whole estimators of the curve sigma^2(u), side by side
"""
