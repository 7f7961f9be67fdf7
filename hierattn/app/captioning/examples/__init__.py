"""The scripts that an export for OpenVINO holds as its caption.py. They import nothing of ours."""
