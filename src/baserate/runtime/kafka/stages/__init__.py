"""The three stages that a record passes: parsing, joining and evaluating."""
