"""What every layer shares: errors, progress, threads, atomic writes and the shape of evidence."""
