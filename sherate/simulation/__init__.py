"""The Euler-Maruyama scheme (12), in any dimension."""
