"""Sparse tables of sums that merge in any order."""
