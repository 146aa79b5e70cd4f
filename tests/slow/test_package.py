"""The default plan, from an installed package."""

import json

from support.wheels import installed, run


def test_installed_from_git_it_runs_the_default_plan(checkout, home):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for step in ("init", "add .", "commit --no-gpg-sign --no-verify -m Snapshot"):
        run(*git, *step.split(), cwd=checkout)
    kerndrift = installed(f"git+{checkout.as_uri()}", checkout, home)
    cells = json.loads(run(kerndrift, "--json", cwd=home))["comparisons"]
    verdicts = {(cell["benchmark"], cell["new"].split(",")[-1]): cell["verdict"] for cell in cells}
    assert verdicts["getpid", "no-kpti"] == "faster"
    assert verdicts["poll", "no-retpoline"] == "faster"
