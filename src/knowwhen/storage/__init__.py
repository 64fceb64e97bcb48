"""Files that survive a crash: outputs, fitted folders, checkpoints and journals."""
