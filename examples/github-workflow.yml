# Fails a pull request whose benchmark executes over 0.5% more instructions than its base does.
# Copy it to .github/workflows/, set the variable SPOOLPROF_REPOSITORY to a repository that holds
# spoolprof's source, and change the two lines under `env`. docs/ci.md explains it.
name: Instructions
on: pull_request

permissions:
  contents: read

env:
  BUILD: make benchmark
  BENCHMARK: ./benchmark

jobs:
  count:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # The two paths are equally long, because a program's paths are part of its work.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/checkout@v4
        with:
          path: head
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.SPOOLPROF_REPOSITORY }}
          path: spoolprof

      - name: Install
        run: |
          spoolprof/examples/install-packages spoolprof/examples/build-packages.txt <(echo valgrind)
          cmake -S spoolprof -B spoolprof/build
          cmake --build spoolprof/build --parallel "$(nproc)"
          echo "$PWD/spoolprof/build/bin" >>"$GITHUB_PATH"

      - name: Count
        run: |
          read -ra benchmark <<<"$BENCHMARK"
          for side in base head; do
            (
              cd "$side"
              sh -c "$BUILD"
              env -i PATH="$PATH" sp-rec --backend callgrind -o "../$side.bin" "${benchmark[@]}"
            )
          done

      - name: Compare
        run: |
          sp-analyze diff base.bin head.bin -o diff.html
          sp-analyze diff base.bin head.bin --fail-over 0.5 --format markdown >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: instructions
          path: |
            diff.html
            base.bin
            head.bin
