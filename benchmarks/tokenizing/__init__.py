"""Text to .bin/.idx, beside the tools that do the same job."""
