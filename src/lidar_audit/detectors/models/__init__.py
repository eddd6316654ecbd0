"""One module for each detector, with its sizes and recipes."""
