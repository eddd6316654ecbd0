"""The stored steps of a study. One module each, so that each depends on little source."""
