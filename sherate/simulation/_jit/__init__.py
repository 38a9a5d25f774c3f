"""The compiled inner loop of the simulator. Nothing outside this package touches llvmlite."""
