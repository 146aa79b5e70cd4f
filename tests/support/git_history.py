"""Make git histories by editing files of an earlier commit, with no work tree."""

import os
import subprocess

_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.org"))
}


class History:
    def __init__(self, path, clone_of=None):
        self.path = path
        start = ["clone", "--shared", "--no-checkout", clone_of] if clone_of else ["init", "-bmain"]
        subprocess.run(["git", *start, "--quiet", path], check=True)

    def git(self, *arguments, data=None, **env):
        return subprocess.run(
            ["git", "-C", self.path, *arguments],
            input=data,
            env=os.environ | _IDENTITY | env,
            check=True,
            capture_output=True,
            text=True,
        ).stdout.removesuffix("\n")

    def read(self, commit, name):
        return self.git("show", f"{commit}:{name}") + "\n"

    def commit(self, parents, subject, files=None, tree=None, date="2020-01-01T00:00:00Z"):
        """Commit the first parent's files, or `tree`, with these files written over them."""
        index = {"GIT_INDEX_FILE": str(self.path / ".git/test-index")}
        self.git("read-tree", tree or (parents[0] if parents else "--empty"), **index)
        for name, text in (files or {}).items():
            blob = self.git("hash-object", "-w", "--stdin", data=text)
            self.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}", **index)
        arguments = [word for parent in parents for word in ("-p", parent)]
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        tree = self.git("write-tree", **index)
        return self.git("commit-tree", tree, *arguments, "-m", subject, **dates)

    def merge(self, first, second, subject="Merge"):
        tree = self.git("merge-tree", "--write-tree", first, second)
        return self.commit([first, second], subject, tree=tree)

    def check_out(self, commit):
        self.git("checkout", "--quiet", "--force", "-B", "main", commit)

    def state(self):
        """Return every file under .git, to show that nothing there was touched."""
        files = (path for path in (self.path / ".git").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}
