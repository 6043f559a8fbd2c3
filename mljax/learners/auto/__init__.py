"""The default learner: its members, their views of the features, and its decision rule."""
