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
    description: The commit that holds the old objects. It must have been fetched.
  namespace:
    description: The namespace of objects that name none.
  strict:
    description: Fail on warnings and on anything unchecked, too.
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install traingate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/traingate"
        "$RUNNER_TEMP/traingate/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      # Inputs arrive as variables, so that none is ever read as shell code.
      env:
        PATHS: ${{ inputs.paths }}
        POLICIES: ${{ inputs.policies }}
        CONFIG: ${{ inputs.config }}
        CONTEXT: ${{ inputs.context }}
        CRDS: ${{ inputs.crds }}
        BASE: ${{ inputs.base }}
        NAMESPACE: ${{ inputs.namespace }}
        STRICT: ${{ inputs.strict }}
      run: |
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
        if [ "$STRICT" = true ]; then arguments+=(--strict); fi
        arguments+=(--)
        add "" "$PATHS"
        "$RUNNER_TEMP/traingate/bin/traingate" check "${arguments[@]}"
