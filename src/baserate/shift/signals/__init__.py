"""From the hourly counts to sums that can be tested."""
