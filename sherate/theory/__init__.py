"""Exact formulas for the paper's predictor, and its theorems' exponents.

Notation
--------
    L, Gamma     the operator d_t - S of (2), with diffusivity a and drift b, and its fundamental solution
    L^h, S^h     their differences (3), with the step h in space and one *time step* h^2
    gamma        the noise's covariance in space. Its variance at wavenumbers k to k + dk is c k^(beta - 1) dk
    B            the ball of radius eps about x0. The *window* is B x [t0, t0 + eps]
    X = A + R    the integral of L^h u over the window, for sigma = 1 and u0 = 0. In L^h u(y, s), A (36) is the part
                 from the noise after s, and R (37) the part from the noise before s
    m^2          Var A, the paper's normalizer (7) or (9)
    simple_sq    the limit of m^2 as h -> 0, the "simple" normalizer. The "exact" normalizer is E X^2

Modules
-------
    normalizers, moments     the public functions
    setting                  the window, the noise and `simple_sq`
    bessel_form, spectrum    the moments of X for the heat operator, by quadrature in the wavenumber
    closed_form              the same in hypergeometric functions, at any precision
    heat_form                m^2 by quadrature in time, as an independent check
    gaussian_kernel          Gamma, m^2 and the u0 term, for coefficients that depend on t alone
    adjoint                  these and E X^2 for any coefficients, by the adjoint equation
    truncated_domain         the box on which that is solved, and the limit of its lattices
    lattice                  the variance of any filter of the scheme (12)
    exponents                the powers of h in the predictor's error
    limit, limit_*           that error's leading term as h -> 0, for any sigma
"""
