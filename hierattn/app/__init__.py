"""The application, which captions a person's photographs. It is built on the library, which never imports it."""
