"""One function a claim. Every module here is part of the ledger."""
