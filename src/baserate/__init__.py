"""A streaming monitor for classifiers whose positives are rare and whose labels come late."""
