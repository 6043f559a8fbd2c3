"""From a table's columns to features, labels, groups and text."""
