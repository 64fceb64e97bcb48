"""Where systems fail, alone and beside each other: everything that a report shows."""
