"""The report's Jinja2 templates, style sheet and script."""
