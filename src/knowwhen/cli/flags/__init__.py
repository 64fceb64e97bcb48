"""Arguments, flags and groups of flags that several commands share."""
