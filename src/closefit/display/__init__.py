"""Documents, numbers, JSON, chart style and the page. It knows no result."""
