"""Reading git repositories, choosing releases, and recipes. None of this compiles a kernel."""

import gzip

import pytest

from kerndrift.kernels.build import recipe
from kerndrift.kernels.build.repo import GitError, open_repo
from kerndrift.kernels.sources import git
from kerndrift.spec import configs
from kerndrift_analysis.base.errors import InputError
from support.git_history import History
from support.kernel_files import AWKWARD, write


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    history = History(tmp_path / f"{AWKWARD}@home:1")
    files = {"staged.c": "1\n", "unstaged.c": "1\n", "gone.c": "1\n", ".gitignore": "*.o\n"}
    history.check_out(history.commit([], "First", files))
    return history


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_snapshot_has_all_changes_and_leaves_the_repository_alone(history, tmp_path):
    write(history.path, {"staged.c": b"2\n", "unstaged.c": b"3\n", "new.c": b"4\n", "a.o": b""})
    (history.path / "gone.c").unlink()
    history.git("add", "staged.c")
    history.git("update-index", "--assume-unchanged", "unstaged.c")
    before = history.state(), history.git("--no-optional-locks", "status", "--porcelain")

    repo = open_repo(str(history.path))
    assert repo.is_dirty()
    repo.check_out(repo.snapshot(), tmp_path / "out/source")
    wanted = {"staged.c": "2\n", "unstaged.c": "3\n", "new.c": "4\n", ".gitignore": "*.o\n"}
    assert contents(tmp_path / "out/source") == wanted
    assert (history.state(), history.git("status", "--porcelain")) == before


def test_a_check_out_touches_only_what_differs(history, tmp_path):
    repo, folder = open_repo(str(history.path)), tmp_path / "out/source"
    second = history.commit(["HEAD"], "Second", {"staged.c": "2\n"})
    repo.check_out("HEAD", folder)
    before = {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}
    (folder.parent / "index.lock").touch()  # As a killed git leaves it.
    repo.check_out(second, folder)
    assert [p.name for p in folder.iterdir() if p.stat().st_mtime_ns != before[p.name]] == [
        "staged.c"
    ]


def test_a_revert_applies_cleanly_or_not_at_all(history):
    repo = open_repo(str(history.path))
    second = history.commit(["HEAD"], "Second", {"staged.c": "2\n"})
    third = history.commit([second], "Third", {"staged.c": "3\n"})
    before = history.state()
    assert repo.patched(second, repo.undoing(second)) == repo.find("HEAD", "tree")
    with pytest.raises(GitError, match=r"staged\.c"):
        repo.patched(third, repo.undoing(second))
    assert history.state() == before


def test_a_series_takes_the_last_stable_release_before_the_next_major_one(history):
    days = {"v3.0": 1, "v3.0.7": 5, "v3.1-rc9": 6, "v3.1": 8, "v3.0.8": 9, "v3.2": 12, "v3.1.1": 13}
    for tag, day in (days | {"v3.10": 20, "v3.10.1": 21, "v3.2.9": 19}).items():
        commit = history.commit(["HEAD"], tag, date=f"2020-01-{day:02}T00:00:00Z")
        history.git("tag", tag, commit)
    repo = open_repo(str(history.path))
    assert git.releases(repo) == ["v3.0.7", "v3.1", "v3.2.9", "v3.10.1"]
    assert git.releases(repo, "3.1", "3.2") == ["v3.1", "v3.2.9"]


def test_names_are_split_and_mistakes_named(history, kerndrift):
    assert git.split(f"git:{history.path}@main@{{1}}") == (str(history.path), "main@{1}")
    for name, wanted in (
        (f"git:{history.path}@mian", "Did you mean 'main'?"),
        (f"git:{history.path}", "names no revision"),
        (f"git:{history.path}@HEAD", "is not a Linux source tree"),
        ("git:/@HEAD", "cannot read the git repository"),
    ):
        assert wanted in kerndrift.refusal("run", "--kernel", name, "--target", "count")


def test_a_dirty_tree_named_as_head_gets_a_warning(history, kerndrift):
    command = ("run", "--kernel", f"git:{history.path}@HEAD", "--target", "count")
    assert "uncommitted" not in kerndrift(*command, status=2).stderr
    write(history.path, {"new.c": b""})
    assert "uncommitted changes" in kerndrift(*command, status=2).stderr


def test_an_option_is_written_and_recognised_under_each_of_its_names():
    made = recipe.make("small", (), configs.parse("CONFIG_RETPOLINE=n,CONFIG_RETHUNK=y"))
    for name in ("CONFIG_RETPOLINE", "CONFIG_MITIGATION_RETPOLINE"):
        assert f"# {name} is not set\n" in made.text() and f"{name}=y" not in made.text()
    made.verify("# CONFIG_RETPOLINE is not set\nCONFIG_MITIGATION_RETHUNK=y\n", lambda name: None)
    with pytest.raises(recipe.OptionLost, match=r"RETHUNK=y.*It depends on RETPOLINE"):
        made.verify("# CONFIG_RETPOLINE is not set\n", lambda name: "\tdepends on RETPOLINE")


def test_a_users_config_is_read_as_saved(tmp_path):
    text = "CONFIG_SMP=y\n# CONFIG_NET is not set\n"
    forms = {
        "gz": gzip.compress(text.encode()),
        "dos": text.replace("\n", "\r\n").encode("utf-8-sig"),
    }
    forms["pasted"] = text.replace(" ", "\xa0").replace("\n", "\r").encode()
    write(tmp_path, forms | {"typo": b"CONFIG_SMP=y\n#CONFIG_NET is not set\n"})
    for name in forms:
        assert recipe.read(str(tmp_path / name)) == {"CONFIG_SMP": "y", "CONFIG_NET": "n"}
    with pytest.raises(InputError, match="line 2 of"):
        recipe.read(str(tmp_path / "typo"))
