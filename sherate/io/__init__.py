"""Reading and writing fields, studies and results."""
