"""The optimisation and clustering methods that learners share, with no argument checks."""
