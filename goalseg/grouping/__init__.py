"""What everything after segmentation reads: the goal table, tasks, and which answer fed which query."""
