"""From a user's table to records of integer codes."""
