"""The ways in which a command ends early."""


class UserError(Exception):
    """Bad input. Commands print the message as one line, with no traceback."""


class DownloadError(UserError):
    """Pretrained weights could not be fetched."""


class TooLarge(UserError):
    """Input past a stated limit."""


class Stopped(BaseException):
    """Ctrl-C or SIGTERM arrived. Finished work is kept."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
