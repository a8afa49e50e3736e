"""An epoch inside a compiled loop."""
