# Copy to .github/workflows/ in a checkout of kerndrift that has your nightly.toml at its top.
# The plan needs target = "count", since each night gets another machine, and
# webhook_env = "KERNDRIFT_WEBHOOK". See docs/lab/nightly.md.
name: kerndrift nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: kerndrift-nightly

permissions:
  contents: write

defaults:
  run:
    shell: bash

jobs:
  night:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y ca-certificates git zstd
      - uses: actions/checkout@v4

      # The history lives on a branch, since a cache may be evicted. Create it once:
      #   git switch --orphan history && git commit --allow-empty -m Start && git push origin history
      - uses: actions/checkout@v4
        with:
          ref: history
          path: history
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/kerndrift
          key: kerndrift-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: kerndrift-

      # Status 1 says that a regression was announced. The time limit leaves room for the steps
      # below, and the next night finishes what it cut short.
      - run: timeout 5h ./run.sh nightly nightly.toml --history history || test $? = 1
        env:
          KERNDRIFT_WEBHOOK: ${{ secrets.KERNDRIFT_WEBHOOK }}

      - name: Keep the history
        if: always()
        working-directory: history
        run: |
          git config --global --add safe.directory "$PWD"
          git config user.name kerndrift
          git config user.email kerndrift@example.org
          git add --all
          git diff --cached --quiet || git commit --quiet -m "Add the night of $(date -I)"
          git pull --rebase --quiet origin history
          git push origin HEAD:history
      - if: always()
        run: ./run.sh prune --max-size 4G --history history
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/kerndrift
          key: kerndrift-${{ github.run_id }}-${{ github.run_attempt }}
