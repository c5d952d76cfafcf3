"""`init`: from what the user wishes to the changes that it takes."""
