"""How traced code is run: stages, compiled code, the memory budget, devices and padding."""
