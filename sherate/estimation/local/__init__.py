"""The local method, which estimates the whole model from one-step residuals. `method` lists its stages.

Lengths are in cells, the distance between observed sites, and times are in frames.

    y           u, centred and in units of one frame's increment
    z, r        z = P y(t) predicts y(t + 1) with a stencil P, and r is the residual
    c           the Courant number a dt / dx^2
    v           sigma^2 dt / a cell's volume, in the units of y
    T           the variance of the sensor's own noise
    gain        E r^2 = gain * v + sensor_gain * T
    run         consecutive frames from the sample
    bin, class  a narrow interval of z; and neighbouring bins, merged until they hold enough points
    region      a stretch of time, or a zone of sites
    blur        the averaging of sigma^2 over the values that u takes within one frame and a few cells
    allowance   a possible bias, which enters a band or a test as one standard deviation of an independent error
    clear       the part of an effect that chance does not explain (`stats.smoothing.clear_part`)
    roots       a square root R of a covariance R R^T, with one column for each independent error
"""
