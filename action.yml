name: traingate
description: Judge JobSets, TrainJobs and training runtimes as the cluster would, and annotate the pull request.
inputs:
  paths:
    description: Files and folders of manifests, one on each line.
    required: true
  policies:
    description: Policy files and folders, one on each line.
  config:
    description: The Config file.
  context:
    description: Runtimes, Namespaces and Kueue objects to judge against, one path on each line.
  crds:
    description: Your CRDs, in place of the built-in schemas, one path on each line.
  base:
    description: The branch or commit that the change is compared with. Its history must have been fetched.
  namespace:
    description: The namespace of objects that name none.
  strict:
    description: Fail on warnings and on anything unchecked, too.
    default: "false"
  render:
    description: Build kustomizations and charts. The runner needs kustomize or kubectl, and helm.
    default: "false"
  values:
    description: With render, values files for Helm, one on each line.
  set:
    description: With render, values for Helm as key=value, one on each line.
  release-name:
    description: With render, the name of Helm's release.
  exclude:
    description: Patterns of files and folders to leave out below the paths, one on each line.
  skip-other-files:
    description: Pass over YAML and JSON that is no manifest.
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install traingate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # This Python looks for its library in the runner's tool cache, which a container mounts somewhere else.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/traingate"
        "$RUNNER_TEMP/traingate/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      # Inputs arrive as variables, so that none is ever read as shell code.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PATHS: ${{ inputs.paths }}
        POLICIES: ${{ inputs.policies }}
        CONFIG: ${{ inputs.config }}
        CONTEXT: ${{ inputs.context }}
        CRDS: ${{ inputs.crds }}
        BASE: ${{ inputs.base }}
        NAMESPACE: ${{ inputs.namespace }}
        STRICT: ${{ inputs.strict }}
        RENDER: ${{ inputs.render }}
        VALUES: ${{ inputs.values }}
        SET: ${{ inputs.set }}
        RELEASE_NAME: ${{ inputs.release-name }}
        EXCLUDE: ${{ inputs.exclude }}
        SKIP_OTHER_FILES: ${{ inputs.skip-other-files }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        # In a container the checkout belongs to another user, and Git refuses it unless its settings call it safe.
        # The settings are changed for this step alone.
        if [ -n "$BASE" ] && command -v git > /dev/null; then
          settings="$RUNNER_TEMP/traingate/gitconfig"
          : > "$settings"
          git config --file "$settings" include.path "${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}"
          git config --file "$settings" safe.directory '*'
          export GIT_CONFIG_GLOBAL="$settings"
        fi
        arguments=(--output=github)
        add() {
          while IFS= read -r line; do
            if [ -n "$line" ]; then arguments+=("$1$line"); fi
          done <<< "$2"
        }
        add --policies= "$POLICIES"
        add --config= "$CONFIG"
        add --context= "$CONTEXT"
        add --crds= "$CRDS"
        add --base= "$BASE"
        add --namespace= "$NAMESPACE"
        add --values= "$VALUES"
        add --set= "$SET"
        add --release-name= "$RELEASE_NAME"
        add --exclude= "$EXCLUDE"
        if [ "$RENDER" = true ]; then arguments+=(--render); fi
        if [ "$SKIP_OTHER_FILES" = true ]; then arguments+=(--skip-other-files); fi
        if [ "$STRICT" = true ]; then arguments+=(--strict); fi
        arguments+=(--)
        add "" "$PATHS"
        "$RUNNER_TEMP/traingate/bin/traingate" check "${arguments[@]}"
