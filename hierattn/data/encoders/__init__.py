"""The frozen networks that turn an image's pixels into regions."""
