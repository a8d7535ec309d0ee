"""The sections of the page. Each has a `build_context` function and a template of its name."""
