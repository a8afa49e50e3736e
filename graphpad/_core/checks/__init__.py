"""What a graph must satisfy, and how a failure is reported."""
