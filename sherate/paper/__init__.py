"""The paper's claims and experiments."""
