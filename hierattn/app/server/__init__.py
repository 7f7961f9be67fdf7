"""The HTTP service, and the web page that shows attention."""
