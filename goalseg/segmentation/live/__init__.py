"""The sliding-window driver, over the same scanner, features and decoder as the batch one."""
