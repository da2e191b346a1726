"""Results as tables, charts and self-contained HTML pages."""
