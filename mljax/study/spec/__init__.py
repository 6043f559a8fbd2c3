"""What a study asks for, from a study file or from arguments."""
