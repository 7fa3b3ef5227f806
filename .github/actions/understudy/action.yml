name: understudy
description: Installs understudy on an Ubuntu runner, and runs a command with it

inputs:
  run:
    description: A shell command, such as `understudy frames scan libmine.so`. Later steps can call understudy too
    default: ""
  repository:
    description: The OWNER/NAME whose release is installed. The default is the repository of this action
    default: ""
  version:
    description: The release's tag. The default is the tag of this action, or else the latest release
    default: ""
  from:
    description: Builds from source, with these arguments of `cargo install`, such as `--git URL --rev COMMIT understudy`
    default: ""
  subjects:
    description: Subjects to set up at once. Any other is set up by the command that needs it
    default: ""
  mirror:
    description: A Debian mirror, for the subjects that come from Debian. The default is UNDERSTUDY_MIRROR
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/understudy
          ~/.cache/understudy-build
        key: understudy-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ inputs.version }}-${{ hashFiles('Cargo.lock') }}
    - name: Install understudy
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        COMMAND: ${{ inputs.run }}
        REPOSITORY: ${{ inputs.repository }}
        VERSION: ${{ inputs.version }}
        FROM: ${{ inputs.from }}
        WANTED: ${{ inputs.subjects }}
        MIRROR: ${{ inputs.mirror }}
      run: bash "$GITHUB_ACTION_PATH/install.sh"
    - name: Run
      if: ${{ inputs.run != '' }}
      shell: bash
      env:
        COMMAND: ${{ inputs.run }}
      run: bash -eo pipefail -c "$COMMAND"
