name: Install gpuconform
description: With the newest release of every dependency, since those are what the nightly tests.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    # Only the entries for Linux use Dawn or a browser.
    - shell: bash
      env:
        EXTRAS: ${{ runner.os == 'Linux' && 'all' || 'ort' }}
      run: python -m pip install --quiet ".[$EXTRAS]"
