from knowwhen.lab.probing.probe import fill_blank as fill_blank  # FORWARD
