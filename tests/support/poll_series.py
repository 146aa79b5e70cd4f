"""Five patches to Linux, of which one slows poll and one speeds it up."""

import re

from .git_history import History

DELAY = '\tasm volatile(".rept 200; nop; .endr");\n'
SLOWING, SPEEDING = 'poll: look "twice" #regzbot invalid', "poll: stop dawdling at the café"


def _before_return(text, function):
    """Put the delay before the last statement of a function."""
    found = re.search(rf"(?s)\nstatic [\w ]+ {function}\(.*?\n(\treturn [^\n]*\n\}})", text)
    return text[: found.start(1)] + DELAY + text[found.start(1) :]


class PollSeries(History):
    def __init__(self, path, origin):
        super().__init__(path, origin)
        root = self.git("rev-parse", "HEAD")
        plain = self.read(root, "fs/select.c")
        dawdling = _before_return(plain, "do_poll")
        self.base = self.commit([root], "poll: dawdle", {"fs/select.c": dawdling})
        idle = "int idle(void);\nint idle(void) { return 1; }\n"
        both, slow = (_before_return(text, "do_pollfd") for text in (dawdling, plain))
        self.patches = []
        for subject, name, text in (
            ("range: add an idle function", "kernel/range.c", idle),
            (SLOWING, "fs/select.c", both),
            ("notifier: add a comment", "kernel/notifier.c", "/* The end. */\n"),
            (SPEEDING, "fs/select.c", slow),
            ("pipe: add an idle function", "fs/pipe.c", idle.replace("idle", "idler")),
        ):
            parent = [self.base, *self.patches][-1]
            text = text if name == "fs/select.c" else self.read(parent, name) + text
            self.patches.append(self.commit([parent], subject, {name: text}))
        self.git("update-ref", "HEAD", self.patches[-1])

    def at(self, revision):
        return f"git:{self.path}@{revision}"
