"""Errors whose message is meant for the user, and is shown without a traceback."""


class UserError(Exception):
    """Bad input or a missing part. The message names the cause and, if known, the fix."""


class BadFrameError(UserError):
    """One frame can't be decoded. The stream it came from can go on."""


class ModelRejectedError(UserError):
    """A backend can't take this model, and trying again won't change that."""


def one_line(error: BaseException, limit: int) -> str:
    """Shortens another library's message to one line, to fit into one of ours."""
    return " ".join(str(error).split())[:limit]


def joined(*reasons: str) -> str:
    """Joins the reasons that aren't empty into one message."""
    return "; ".join(filter(None, reasons))
