"""From the seeds of one batch to the padded batch. This runs for each step."""
