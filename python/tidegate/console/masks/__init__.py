"""A topic's fields, with what its masks do to each, and choosing a method for each."""
