"""The descriptions that photo managers keep in EXIF, IPTC and XMP."""
