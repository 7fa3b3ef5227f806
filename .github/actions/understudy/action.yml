name: understudy
description: Installs understudy on an Ubuntu runner, and sets its subjects up

inputs:
  from:
    description: Where `cargo install` gets it. In another repository, `--git URL --rev COMMIT understudy`
    default: --path harness
  subjects:
    description: The arguments of `understudy setup`. The default is every built-in subject
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/understudy
          ~/.cache/understudy-build
        key: understudy-${{ runner.os }}-${{ inputs.from }}-${{ hashFiles('Cargo.lock') }}
    - shell: bash
      env:
        FROM: ${{ inputs.from }}
        WANTED: ${{ inputs.subjects }}
      run: |
        sudo apt-get -qq update
        sudo apt-get -qq install --no-install-recommends cmake libclang-dev clang lld binutils-powerpc64-linux-gnu \
          libelf-dev libssl-dev zlib1g-dev debian-archive-keyring
        read -ra from <<<"$FROM"
        read -ra wanted <<<"$WANTED"
        cargo install --locked --target-dir ~/.cache/understudy-build "${from[@]}"
        understudy setup "${wanted[@]}"
