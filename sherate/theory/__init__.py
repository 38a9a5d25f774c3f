"""Heat kernel, fundamental solution, normalizers, exact moments and the theorems' exponents."""
